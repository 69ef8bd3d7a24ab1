// Where the page's data comes from: the server, or the report that it is part of.

const carried = document.querySelector('#report')?.textContent

/** @type {OfflineReport | null} */
export const offline = carried ? JSON.parse(carried) : null

const RECONNECT_MS = 2000

let token = ''

/** Moves the token out of the address, so that a copied link does not carry it, and keeps it for this origin's other tabs. */
export function adoptToken() {
  const address = new URLSearchParams(location.hash.slice(1))
  token = address.get('token') ?? token
  try {
    if (address.has('token')) localStorage.setItem('token', token)
    token = localStorage.getItem('token') ?? ''
  } catch {
    return // With storage forbidden, the address is the only place for it.
  }
  address.delete('token')
  history.replaceState(null, '', `#${address}`)
}

/** @type {(path: string[], options?: RequestInit) => Promise<Response>} */
async function request(path, options) {
  const headers = { authorization: `Bearer ${token}`, 'content-type': 'application/json' }
  const response = await fetch(`/api/${path.map(encodeURIComponent).join('/')}`, { headers, ...options }).catch(() => {
    throw new Error('fanfold web does not answer; if you have started it again, open its new link')
  })
  if (response.ok) return response
  const { cause, remedy } = await response.json().catch(() => ({ cause: response.statusText }))
  throw new Error(remedy ? `${cause}; ${remedy}` : cause)
}

/**
 * Hands over each picture of a run, and each setback, until `signal` aborts.
 * @param {string} id
 * @param {AbortSignal} signal
 * @param {(picture: Picture) => void} receive
 * @param {(error: Error) => void} fail
 */
export async function follow(id, signal, receive, fail) {
  if (offline) return receive(offline.picture)
  while (!signal.aborted) {
    try {
      const { body } = await request(['runs', id], { signal })
      const reader = /** @type {ReadableStream} */ (body).pipeThrough(new TextDecoderStream()).getReader()
      const read = () => reader.read().catch(() => ({ value: undefined }))
      for (let line = '', chunk = await read(); chunk.value !== undefined; chunk = await read()) {
        const [rest, ...later] = chunk.value.split('\n')
        const lines = [line + rest, ...later]
        line = lines.pop() ?? ''
        for (const whole of lines) if (!signal.aborted) receive(JSON.parse(whole))
      }
      throw new Error('the connection to fanfold web was lost')
    } catch (error) {
      if (!signal.aborted) fail(/** @type {Error} */ (error))
    }
    await new Promise(resolve => setTimeout(resolve, RECONNECT_MS))
  }
}

/** @type {() => Promise<Listed[]>} */
export async function fetchRuns() {
  return (await request(['runs'])).json()
}

/** @type {(id: string) => Promise<Script | null>} */
export async function fetchScript(id) {
  return offline ? offline.script : (await request(['runs', id, 'script'])).json()
}

/** @type {(id: string, call: string) => Promise<Transcripts | null>} */
export async function fetchTranscript(id, call) {
  return offline ? offline.transcripts : (await request(['runs', id, 'calls', call])).json()
}

/** @type {(id: string, steering: Steering) => Promise<string>} */
export async function sendSteering(id, steering) {
  return (await request(['runs', id, 'steer'], { method: 'POST', body: JSON.stringify(steering) })).json()
}
