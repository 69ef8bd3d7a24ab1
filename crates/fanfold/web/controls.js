// Steering: what can be done to a run or a call as it stands, and doing it.

import { fill, h } from './dom.js'
import { offline, sendSteering } from './source.js'
import { isAtWork, isFinished } from './store.js'

/** @typedef {{ label: string, steering: Steering, warning: string, grave?: boolean }} Control */

const TOAST_MS = 6000

export const toasts = h('div', { class: 'toasts', role: 'status' })
export const dialog = h('dialog')

/** @type {(run: Run, call?: Call) => Control[]} */
export function controlsFor(run, call) {
  // A draft goes on only at a terminal, where it can be read and approved.
  if (offline || call?.dropped || (run.drafting && !run.live)) return []
  const controls = call ? callControls(run, call) : runControls(run)
  return controls.filter(control => control !== false)
}

/** @type {(run: Run) => (Control | false)[]} */
function runControls(run) {
  const retry = /** @type {const} */ ({ action: 'retry' })
  const warning = 'Results that still hold are reused, and the rest is paid for.'
  const retryFailed = run.failures.some(({ call, recoveredBy }) => call && !recoveredBy) && { label: 'Retry failed', steering: retry, warning }
  if (!run.live) return [run.result === null ? { label: 'Resume', steering: retry, warning } : retryFailed]
  return [
    retryFailed,
    !run.halting && { label: 'Pause', steering: { action: 'pause' }, warning: 'Requests under way finish first.' },
    { label: 'Stop', steering: { action: 'stop' }, grave: true, warning: 'Requests under way are cut off. The run can be resumed.' },
  ]
}

/** @type {(run: Run, call: Call) => (Control | false)[]} */
function callControls(run, call) {
  const to = (/** @type {'pause' | 'stop' | 'retry'} */ action) => ({ action, call: call.id })
  if (isFinished(call)) {
    const grave = call.stance !== 'failed'
    const warning = 'It is paid for again, and so is whatever its new result changes.'
    return [{ label: grave ? 'Run again' : 'Retry', steering: to('retry'), grave, warning }]
  }
  if (call.stance === 'asking') return []
  const grave = isAtWork(call) && call.stance !== 'throttled'
  const warning = `${grave ? 'What it has under way is cut off and done again. ' : ''}It goes on from its last turn.`
  return [
    call.stance !== 'queued' && { label: isAtWork(call) ? 'Retry' : 'Resume', steering: to('retry'), grave, warning },
    run.live && call.stance !== 'paused' && { label: 'Pause', steering: to('pause'), warning: 'It waits until you resume it.' },
    run.live && { label: 'Stop', steering: to('stop'), grave: true, warning: 'The script goes on without its result.' },
  ]
}

/** @type {(run: Run, call?: Call) => HTMLElement[]} */
export function controlButtons(run, call) {
  return controlsFor(run, call).map(control => {
    const click = () => (control.grave ? confirmControl(run, control, call) : steer(run, control.steering))
    return h('button', { class: `button ${control.steering.action}`, click }, control.label)
  })
}

/** @type {(run: Run, control: Control, call?: Call) => void} */
export function confirmControl(run, { label, steering, warning }, call) {
  const proceed = () => {
    dialog.close()
    steer(run, steering)
  }
  openDialog(`${label}: ${call?.title ?? 'the whole run'}`, h('p', {}, warning), h('div', 'buttons',
    h('button', { class: 'button', click: () => dialog.close() }, 'Cancel'),
    h('button', { class: 'button primary', autofocus: true, click: proceed }, label)))
}

/** @type {(title: string, ...body: Child[]) => void} */
export function openDialog(title, ...body) {
  fill(dialog, [h('h2', { id: 'dialog-title' }, title), ...body]).setAttribute('aria-labelledby', 'dialog-title')
  dialog.showModal()
}

/** @type {(run: Run, steering: Steering) => Promise<void>} */
export async function steer(run, steering) {
  const toast = await sendSteering(run.id, steering).then(
    done => h('p', 'toast', done),
    error => h('p', 'toast bad', error.message),
  )
  toasts.append(toast)
  setTimeout(() => toast.remove(), TOAST_MS * (toast.matches('.bad') ? 3 : 1))
}
