// The boundary between the prelude and Rust. `src/vm/host.rs` implements `Host`, and `src/vm.rs` calls `Entry`.

/** Names a call, a timer or a child workflow until `Entry.resume` answers it. */
export type Handle = number

/** A script, as a function of its own globals. The root script has none. */
export type Body = (globals?: object, ownGlobalThis?: object) => () => Promise<unknown>

export type Answer = { value: unknown } | { cause: string; message: string; throws: boolean }

/** Why a child workflow cannot run. `json` is the whole error, with its place and hint. */
export interface Refusal {
  message: string
  json: string
}

export type Loaded = { script: number } | { refusal: Refusal }

export interface Thrown {
  message: string
  frames: string
  refusal: string | undefined
}

export interface Modules {
  inspect: typeof import('./inspect.js')
  locale: typeof import('./locale.js')
  once: typeof import('./once.js')
  'patterns/index.js': typeof import('./patterns/index.js')
}

export interface Host {
  /** Resumed with an `Answer`. Throws a `TypeError` for a bad prompt or bad options. */
  agent(prompt: unknown, options: unknown, phase: string | undefined): Handle
  /**
   * As `agent`, with a session's options and then its send's. `after` is the latest send that was answered, and `origin`
   * was made where the script sent this one.
   */
  send(prompt: unknown, options: unknown[], phase: string | undefined, after: Handle | undefined, origin: Error): Handle
  /** As `agent`, for the function of `fanfold` that has this name. */
  step(name: string, values: unknown[], phase: string | undefined): Handle
  fence(text: string): string
  timer(ms: number): Handle
  clearTimer(timer: Handle): void
  /** Resumed with a `Loaded`. */
  workflow(reference: string, isPath: boolean): Handle
  checkArgs(script: number, json: string | undefined): Refusal | undefined
  compile(script: number): Body
  phase(title: string): void
  log(text: string): void
  /** Says `text` once, with the place in `frames` or else the caller's. */
  warn(text: string, frames: string | undefined): void
  swallowed(thrown: Thrown, call: Handle | undefined): void
  returned(json: string): void
  threw(thrown: Thrown): void
  /** `settings` is JSON: a `locale` and the options of `localeCompare`. */
  compare(left: string, right: string, settings: string): number
  load<Name extends keyof Modules>(name: Name): Modules[Name]
}

export interface Entry {
  start(body: Body, args: unknown, budget: number | undefined): void
  spend(spent: number): void
  resume(handle: Handle, answer?: Answer | Loaded): void
}
