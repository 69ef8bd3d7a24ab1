// The globals of a fanfold workflow script. `fanfold types` prints this file.

/** Runs an agent. Gives its final text, or with `schema` the validated value. Gives `null` if the agent is lost. */
declare let agent: Fanfold.Agent
/** The caller's JSON value, or `undefined`. */
declare let args: any
/** The output tokens that `--budget` allows. */
declare let budget: Fanfold.Budget
/** Steps, questions, sessions, worktrees and fences. */
declare let fanfold: Fanfold.Api
/** Ready-made ways to arrange agents. Each says what it dropped, and why. */
declare let patterns: Fanfold.Patterns
/** Calls them all, and gives their results in order. One that throws gives `null`. */
declare let parallel: <const F extends readonly (() => unknown)[]>(
  functions: F,
) => Promise<{ -readonly [I in keyof F]: F[I] extends () => infer R ? Awaited<R> | null : never }>
/** Moves each item through the stages without waiting for the others. `null` or a throw ends that item as `null`. */
declare let pipeline: Fanfold.Pipeline
/** Groups the agents that follow. Inside `parallel` and `pipeline`, use the option `phase`. */
declare let phase: (title: string) => void
/** Shows a line. */
declare let log: (...values: unknown[]) => void
declare let console: Record<'log' | 'info' | 'warn' | 'error' | 'debug' | 'trace' | 'dir' | 'table', typeof log>
/** Runs another script within this run, and gives its result or throws its error. */
declare let workflow: (reference: string | { name: string } | { scriptPath: string }, args?: unknown) => Promise<any>
declare let setTimeout: <A extends unknown[]>(callback: (...values: A) => void, ms?: number, ...values: A) => number
declare let clearTimeout: (timer: number) => void

declare namespace Fanfold {
  /** The literal that a script's first statement exports as `meta`. */
  interface Meta {
    name: string
    description: string
    whenToUse?: string
    phases?: readonly (string | { title: string; detail?: string; model?: string })[]
    /** What `args` must fit. `fanfold run NAME --help` shows it. */
    args?: Schema
    /** `web`, `net`, or rules such as `Bash(gh issue list *)`. */
    needs?: readonly string[]
  }

  /** JSON Schema 2020-12. */
  type Schema = { readonly [keyword: string]: unknown }

  /** The values that fit a schema. One kept in a variable needs a `const` cast to give more than `any`. */
  type Fitting<S> = S extends { enum: readonly (infer E)[] } ? E
    : S extends { type: 'string' } ? string
    : S extends { type: 'number' | 'integer' } ? number
    : S extends { type: 'boolean' } ? boolean
    : S extends { type: 'array'; items: infer I } ? Fitting<I>[]
    : S extends { type: 'object'; properties: infer P }
      ? Fields<P, S extends { required: readonly (infer R)[] } ? R : never>
    : any
  type Fields<P, R> = { -readonly [K in keyof P & R]: Fitting<P[K]> } & { -readonly [K in keyof P]?: Fitting<P[K]> }
  /** What an agent answers: text, unless it has a schema. */
  type Answer<S> = S extends Schema ? Fitting<S> : string

  /** A tier, a vendor's id, or `provider/model`. */
  type Model = 'haiku' | 'sonnet' | 'opus' | 'fable' | (string & {})
  type Effort = 'low' | 'medium' | 'high' | 'xhigh' | 'max'
  /** A tool, or a rule such as `Bash(git diff *)`. */
  type Tool = 'Read' | 'Edit' | 'Write' | 'Grep' | 'Glob' | 'Bash' | 'WebFetch' | 'WebSearch' | 'Skill' | (string & {})

  interface Captions {
    /** For display. It also tells equal calls apart on resume. */
    label?: string | number
    phase?: string | number
  }

  interface Placed extends Captions {
    /** Works in this tree, and not in the run's folder. */
    workspace?: Worktree
  }

  interface AgentOptions extends Placed {
    model?: Model
    effort?: Effort
    /** Models to try in turn when the chosen one cannot answer. */
    fallback?: Model | readonly Model[]
    agentType?: 'general-purpose' | 'Explore' | 'Plan' | (string & {})
    /** Only these. `[]` means none. */
    tools?: readonly Tool[]
    disallowedTools?: readonly Tool[]
    /** No writes. */
    readOnly?: boolean
    /** Writes only to the files that match these globs. */
    files?: readonly string[]
    /** The only commands allowed, as rules such as `Bash(make test)`. */
    bashCommandClamp?: readonly string[]
    /** Works in a worktree of its own. */
    isolation?: 'worktree'
    /** The pool of workers that runs it. */
    pool?: string
    /** Turns before it is asked for its answer. */
    maxTurns?: number
    /** Time for the whole call. */
    timeoutMs?: number
    /** Silence allowed on a stream. */
    stallMs?: number
  }

  type Asking<S> = AgentOptions & {
    /** The shape of the answer. */
    schema?: S
  }

  type Agent = <const S extends Schema | undefined = undefined>(
    prompt: string,
    options?: Asking<S>,
  ) => Promise<Answer<S> | null>

  /** Why an agent was lost. `agent()` throws for the last four, and gives `null` for the rest. */
  type Cause =
    | 'api_error' | 'refusal' | 'timeout' | 'max_turns' | 'context' | 'stopped' | 'internal' | 'conflict'
    | 'stalled' | 'schema' | 'budget' | 'unsupported'
  type Failure = { ok: false; cause: Cause | (string & {}); message: string }
  type Attempt<T> = { ok: true; value: T } | Failure

  type Stage<Previous, Item, Next> = (previous: Exclude<Awaited<Previous>, null>, item: Item, index: number) => Next
  type Piped<T> = Promise<(Awaited<T> | null)[]>
  interface Pipeline {
    <T, A>(items: readonly T[], a: Stage<T, T, A>): Piped<A>
    <T, A, B>(items: readonly T[], a: Stage<T, T, A>, b: Stage<A, T, B>): Piped<B>
    <T, A, B, C>(items: readonly T[], a: Stage<T, T, A>, b: Stage<A, T, B>, c: Stage<B, T, C>): Piped<C>
    <T>(items: readonly T[], ...stages: Stage<any, T, unknown>[]): Piped<any>
  }

  interface Budget {
    /** `null` unless `--budget` was given. */
    total: number | null
    spent(): number
    /** `Infinity` if there is no total. */
    remaining(): number
  }

  /** Text goes to bash. An array is a program and its arguments, which no shell interprets. */
  type Command = string | readonly string[]

  interface CommandOptions extends Placed {
    cwd?: string
    /** The pool of workers that runs it. */
    pool?: string
    stdin?: string
    /** 30 minutes by default. */
    timeoutMs?: number
    readOnly?: boolean
    /** It can change only the files that match these globs. */
    files?: readonly string[]
  }

  interface Api {
    /** `agent()` that never throws, and says why an agent was lost. */
    attempt<const S extends Schema | undefined = undefined>(
      prompt: string,
      options?: Asking<S>,
    ): Promise<Attempt<Answer<S>>>
    /** Runs a command, with no model. A code other than 0 is a value, not a failure. */
    sh(command: Command, options?: CommandOptions): Promise<{ code: number; stdout: string; stderr: string }>
    /** Gives `null` if there is no such file. */
    read(path: string, options?: Placed): Promise<string | null>
    write(path: string, text: string, options?: Placed): Promise<null>
    /** The sorted paths of the matching files that git does not ignore. */
    glob(pattern: string, options?: Placed): Promise<string[]>
    /** Milliseconds since 1970, the same again on resume. */
    now(options?: Captions): Promise<number>
    /** Waits for a person, and holds up only the branch that awaits it. */
    ask<const C extends string = string, const S extends Schema | undefined = undefined>(
      question: string,
      options?: Captions & { choices?: readonly C[]; schema?: S; default?: unknown },
    ): Promise<S extends Schema ? Fitting<S> : C>
    /** An agent that remembers. A send's options override the session's. */
    session(options?: Asking<Schema>): { send: Agent }
    /** A git worktree for several calls, which take it as the option `workspace`. */
    worktree(options?: Captions & { name?: string; from?: Worktree | string }): Promise<Worktree>
    /** Fences text. An agent whose prompt holds a fence can only read, and must answer in a schema with bounded strings. */
    untrusted(value: unknown): string
    /** Does `work`, unless this series has handled `key`: then it gives `undefined`. Failed work is tried by the next run. */
    once<T>(key: string | number, work: () => T | Promise<T>): Promise<T | undefined>
  }

  interface Worktree {
    readonly id: string
    /** The branch exists once the tree has a change. */
    readonly branch: string
    diff(options?: Captions): Promise<{ files: string[]; patch: string }>
    /** Merges into another tree, or by default into the user's checkout. A conflict leaves the target as it was. */
    merge(options?: Captions & {
      into?: Worktree
      message?: string
    }): Promise<{ ok: true; commit: string; files: string[] } | { ok: false; conflicts: string[]; message: string }>
    /** Saves its changes on its branch, and gives up its folder. */
    close(options?: Captions): Promise<null>
  }

  // Patterns.

  /** Who plays a part in a pattern: a model, or options for its agents. */
  type Role = Model | AgentOptions

  /** Something that a pattern did not finish with. `cause` is that of a lost call, or the pattern's own, such as `cap`. */
  interface Dropped<T = unknown> {
    item: T
    label: string
    cause: string
    message: string
  }

  interface Common<T> extends Placed {
    /** An item as agents see it. By default a string is shown as it is, and an object a field to a line. */
    show?: (item: T) => unknown
    /** An item as labels and reports call it. */
    name?: (item: T) => string
  }

  interface ClassifyOptions<T, L extends string, R> extends Common<T> {
    /** What each label means. */
    labels: Record<L, string>
    brief?: string
    /** The schemas of further things to answer with the label. */
    fields?: Record<string, Schema>
    /** What to do with an item, by its label, as soon as it has one. */
    act?: { [Label in NoInfer<L>]?: (item: T, answer: any) => R }
    classifier?: Role
  }
  type Classified<T, L, R> = { item: T; label: L; answer: any; result?: Awaited<R> }

  interface MergeOptions<T> extends Common<T> {
    /** What to make of the parts. */
    brief: string
    /** The most parts that one agent reads: 20. */
    groupSize?: number
    /** The most characters that one agent reads, unless two parts are more: 100,000. */
    groupLength?: number
    merger?: Role
  }
  interface Merged {
    text: string
    /** Whether every merger answered. If not, `text` holds some parts as they were. */
    whole: boolean
    dropped: Dropped[]
  }

  interface FanOutOptions<T, S> extends Common<T>, Pick<MergeOptions<T>, 'groupSize' | 'groupLength' | 'merger'> {
    /** What to do with one item. */
    brief: string
    schema?: S
    /** What to make of all the results. Without it, they are not merged. */
    merge?: string
    worker?: Role
  }

  interface VerifyOptions<T> extends Common<T> {
    /** What makes a claim true. With the claim, it is all that a refuter is told. */
    rubric: string
    /** How many refuters a claim gets, or an angle for each: 3. */
    refuters?: number | readonly string[]
    /** A verdict needs more than this share of the refuters that answered: 0.5. */
    threshold?: number
    /** A verdict needs this many to have answered: 1. */
    quorum?: number
    /** The most claims to check. Later ones are unverified: 100. */
    max?: number
    refuter?: Role
  }
  type Vote = { verdict: 'holds' | 'refuted' | 'unsure'; evidence: string }
  type Ruling<T> = { item: T; evidence: string }
  type Verified<T> = Record<'confirmed' | 'refuted' | 'unverified', (Ruling<T> & { votes: Vote[] })[]>

  interface SettleOptions<T> extends Common<T> {
    /** What makes a finding worth acting on. */
    rubric: string
    /** The most findings that one agent settles: 10. */
    groupSize?: number
    settler?: Role
  }
  type Settled<T> = Record<'accepted' | 'rejected' | 'unverified', Ruling<T>[]>

  interface GenerateOptions<S> extends Common<Answer<S>> {
    brief: string
    /** What a candidate must meet to be kept. */
    rubric: string
    /** One generator takes each. */
    angles?: readonly string[]
    /** The most candidates from one generator: 5. */
    each?: number
    /** The shape of one candidate. */
    schema?: S
    /** Candidates with one key are duplicates. */
    key?: (candidate: Answer<S>) => string
    generator?: Role
    filter?: Role
  }

  interface TournamentOptions<T> extends Common<T> {
    /** What makes one item better than another. */
    brief: string
    /** How many places to settle: 1. `Infinity` ranks them all. */
    top?: number
    /** Has the judge give a reason for each match. */
    explain?: boolean
    judge?: Role
  }
  interface Standings<T> {
    winner: T | null
    /** Best first. */
    ranking: T[]
    /** Those that lost out on a place, in the order given. */
    rest: T[]
    matches: { winner: T; loser: T; reason?: string }[]
    rounds: number
    dropped: Dropped<T>[]
  }

  interface LoopOptions<S, R> extends Common<Answer<S>> {
    /** What to look for. */
    brief: string
    /** In each round, one finder takes each. */
    angles?: readonly string[]
    /** The shape of one find. */
    schema?: S
    /** Finds with one key are the same. */
    key?: (found: Answer<S>) => string
    /** What to do with each new find. `model` is `cheaper` once the budget is low, and until then `undefined`. */
    act?: (found: Answer<S>, round: { round: number; model?: Model }) => R
    /** Done when the command gives 0, or when an agent finds that the condition holds. */
    goal?: { command: Command } | { condition: string }
    /** Stops after this many rounds in a row with nothing new: 2. */
    dryRounds?: number
    /** Stops here whatever is left: 10. */
    maxRounds?: number
    /** The most finds from one finder in one round: 20. */
    each?: number
    /** The model to finish on, once `--budget` would not cover three more rounds. */
    cheaper?: Model
    finder?: Role
    checker?: Role
  }
  interface Looped<T, R> {
    found: { item: T; round: number; result?: Awaited<R> }[]
    rounds: number
    stopped: 'goal' | 'dry' | 'cap' | 'budget'
    /** What is left to do, or `null` if the loop is done. */
    left: string | null
    dropped: Dropped[]
  }

  interface Task {
    name: string
    prompt: string
    /** The files that it may write, as globs. */
    files: readonly string[]
    /** A command that gives 0 once the task is done. */
    accept?: Command
    /** The names of the tasks that it builds on. */
    after?: readonly string[]
  }
  interface WavesOptions extends Placed {
    /** What every task is part of. */
    brief?: string
    /** How often a task may be fixed and checked again: 1. */
    fixes?: number
    worker?: Role
    reviewer?: Role
  }
  interface Built<T> {
    done: { item: T; wave: number; summary: string }[]
    /** The wave that did not pass, counted from 1, or `null`. */
    haltedAt: number | null
    dropped: Dropped<T>[]
  }

  type Decision = 'continue' | 'abandon' | 'escalate'
  type RetryOptions<S> = Asking<S> & {
    /** The most tries: 3. */
    tries?: number
    /** Gives a complaint about an answer that will not do, or else nothing. */
    check?: (answer: Answer<S>) => unknown
    /** The model that an escalated try runs on. Without one, to escalate is to give up with the cause `escalated`. */
    escalate?: Model
    /** Decides after each failed try. */
    decide?: (failures: Dropped<number>[]) => Decision | Promise<Decision>
    /** An agent that decides instead. */
    adviser?: Role
  }

  interface Tally<T, R> {
    succeeded: { item: T; value: R }[]
    failed: Dropped<T>[]
    neverRun: Dropped<T>[]
    /** Both `failed` and `neverRun`. */
    dropped: Dropped<T>[]
    /** Such as `297 succeeded, 2 failed, 1 never ran`. */
    summary: string
  }
  /** What a piece of work gave, with `fanfold.attempt`'s wrapping taken off. */
  type Unwrapped<R> = R extends { ok: true; value: infer V } ? V : R extends Failure | null ? never : R

  interface Report {
    title: string
    summary?: string
    /** By heading: a text, or a list. Empty ones are left out. */
    sections?: Record<string, string | readonly string[] | null | undefined>
    dropped?: readonly Dropped[]
  }

  interface ChangeOptions {
    /** By default the first that exists of `origin/HEAD`, `origin/main`, `origin/master`, `main`, `master`, `trunk` and `develop`. */
    base?: string
    /** Untracked files that are no part of the change. */
    except?: readonly string[]
  }
  interface Change {
    base: string
    /** How many differ, untracked ones included. */
    files: number
    untracked: string[]
    /** Texts for prompts, each short enough for one agent, which together hold the whole change. */
    parts: string[]
  }

  interface Schemas {
    /** Free text. Ask for its length in `description`: `maxLength`, 4,000 by default, only stops a runaway. */
    prose(description: string, maxLength?: number): { type: 'string'; description: string; maxLength: number }
    /** An object whose every field is required. */
    record<const P extends {}>(properties: P): { type: 'object'; properties: P; required: (keyof P)[] }
    list<const I>(items: I, maxItems: number, minItems?: number): { type: 'array'; items: I; maxItems: number }
  }

  /** What a pattern that checks things gives besides its verdicts. */
  interface Accounts<T> {
    /** Such as `3 confirmed, 1 unverified, 2 refuted`. */
    summary: string
    dropped: Dropped<T>[]
  }

  type RoleName =
    | 'classifier' | 'generator' | 'worker' | 'verifier' | 'refuter' | 'skeptic' | 'judge' | 'synthesiser' | 'settler'
    | 'hypothesiser' | 'reader' | 'actor' | 'claimExtractor' | 'claimChecker' | 'sourceAuditor' | 'finder' | 'reviewer'

  interface Patterns {
    /** Gives each item one of the labels, and acts on it by that label. */
    classify<T, L extends string, R = any>(
      items: readonly T[],
      options: ClassifyOptions<T, L, R>,
    ): Promise<{ classified: Classified<T, L, R>[]; groups: Record<L, T[]>; dropped: Dropped<T>[] }>
    /** Gives each item to an agent of its own, and merges what they answer. */
    fanOut<T, const S extends Schema | undefined = undefined>(
      items: readonly T[],
      options: FanOutOptions<T, S>,
    ): Promise<{ results: { item: T; value: Answer<S> }[]; text: string | null; dropped: Dropped<any>[] }>
    /** Makes one text of many parts, in groups if they are large. A lost merger's parts are kept as they are. */
    merge<T>(parts: readonly T[], options: MergeOptions<T>): Promise<Merged>
    /** Has independent agents try to refute each claim. */
    verify<T>(claims: readonly T[], options: VerifyOptions<T>): Promise<Verified<T> & Accounts<T>>
    /** Has an agent check findings for itself, and rule on each with evidence. */
    settle<T>(findings: readonly T[], options: SettleOptions<T>): Promise<Settled<T> & Accounts<T>>
    /** Generates candidates from several angles, and keeps those that meet a rubric. */
    generate<const S extends Schema | undefined = undefined>(
      options: GenerateOptions<S>,
    ): Promise<{ kept: Answer<S>[]; discarded: Dropped<Answer<S>>[]; dropped: Dropped[] }>
    /** Finds a winner, the best few or a full ranking, by judging two at a time. */
    tournament<T>(items: readonly T[], options: TournamentOptions<T>): Promise<Standings<T>>
    /** Looks for things, and acts on them, round after round until there are no more or a goal is met. */
    untilDone<const S extends Schema | undefined = undefined, R = undefined>(
      options: LoopOptions<S, R>,
    ): Promise<Looped<Answer<S>, R>>
    /** Builds tasks in waves that share no file. Each is tested, reviewed and fixed before the next wave starts. */
    waves<T extends Task>(tasks: readonly T[], options?: WavesOptions): Promise<Built<T>>
    /** `fanfold.attempt` that tries again, more cheaply each time. */
    retry<const S extends Schema | undefined = undefined>(
      prompt: string,
      options?: RetryOptions<S>,
    ): Promise<Attempt<Answer<S>> & { dropped: Dropped<number>[] }>
    /** Does `work` for each item side by side, and accounts for every one. */
    tally<T, R>(
      items: readonly T[],
      work: (item: T, index: number) => R,
      options?: { label?: string; name?: (item: T) => string; max?: number },
    ): Promise<Tally<T, Unwrapped<Awaited<R>>>>
    /** Records work left undone that no failed call stands for, so that the run ends `degraded` whatever `--tolerate` says. */
    degrade(message: string): void
    /** Markdown for a person to read, which says at its top if anything was dropped. */
    report(report: Report): string
    /** The array in a `.json` file, or the lines of any other file that are not blank. */
    readList(path: string): Promise<any[]>
    /** All that differs from where the work left its base, uncommitted and untracked files included. Throws if nothing does. */
    readChange(options?: ChangeOptions): Promise<Change>
    /** A command, its code and the end of its output, for a prompt or a report. */
    failureOf(command: Command, ran: { code: number; stdout: string; stderr: string }): string
    /** `args`, with each `default` of `meta.args` filled in. */
    withDefaults(meta: { args?: Schema }, args: unknown): any
    /** Openings for prompts, by the part that an agent plays. */
    roles: Readonly<Record<RoleName, string>>
    /** Short ways to write a bounded schema. */
    schema: Schemas
  }
}
