// What the server sends, as src/web/picture.rs and transcript.rs write it. Times are in milliseconds, and money in dollars.

type Status = 'running' | 'completed' | 'degraded' | 'failed' | 'paused' | 'interrupted'
type Stance =
  | 'queued' | 'thinking' | 'tool' | 'throttled' | 'asking' | 'paused' | 'unfinished'
  | 'done' | 'replayed' | 'failed' | 'recovered'
type Doing = 'queued' | 'model' | 'tool' | 'throttled' | 'asking' | 'nothing'

interface Usage { inputTokens: number, cacheReadTokens: number, cacheWriteTokens: number, outputTokens: number }
interface Share extends Usage { name: string | null, costUsd: number }
interface Counts { total: number, succeeded: number, failed: number, unfinished: number, replayed: number }
interface Phase { title: string | null, total: number, finished: number, cost: number }
interface Question { call: string, text: string, choices?: string[], schema?: unknown, default?: unknown }
interface Barrier { at: number, last: string, results: number, heldMs: number }

interface Call {
  id: string
  title: string
  phase: string | null
  stance: Stance
  text: string
  model: string | null
  usage: Usage
  cost: number
  attempts: number
  tookMs: number | null
  quietMs: number | null
  marks: [number, Doing][]
  after: string | null
  reason: string | null
  lag: number | null
  waitedUntil: number | null
  critical: boolean
  step: boolean
  dropped: boolean
}

interface Run {
  id: string
  name: string
  status: Status
  live: boolean
  dryRun: boolean
  drafting: boolean
  halting: boolean
  startedAt: number
  clock: number
  ceiling: number | null
  result: string | null
  error: string | null
  logs: string[]
  agents: Counts
  losses: number
  questions: Question[]
  failures: { call: string | null, cause: string, message: string, recoveredBy: string | null }[]
  denials: { call: string, tool: string, reason: string }[]
  notices: { call: string | null, text: string }[]
  branches: { name: string, tree: string, merged: boolean }[]
  usage: Usage & { costUsd: number, lostUsd?: number, estimated?: boolean, notionalUsd?: number, projectedRestUsd?: number }
  byModel: Share[]
  byPhase: Share[]
  phases: Phase[]
  saved: { cacheUsd: number, resumeUsd: number, resumeMs: number }
  resumes: { at: number, idleMs: number }[]
  barriers: Barrier[]
}

/** The first one is whole. Later ones hold only the fields and calls that changed. */
interface Picture { run: Run, calls: Call[] }

interface DiffLine { sign: ' ' | '+' | '-', parts: [changed: boolean, text: string][] }
interface ToolEntry {
  kind: 'tool'
  headline: string
  input: string
  diff: DiffLine[] | null
  output: { text: string } | { image: { mediaType: string, base64: string } } | null
  failed: boolean
}
type Entry =
  | ToolEntry
  | { kind: 'system', digest: string, tools: string[] }
  | { kind: 'task' | 'note' | 'summary' | 'thinking' | 'reply' | 'result', text: string }
interface Transcripts { calls: Record<string, Entry[]>, systems: Record<string, string> }

interface Script { file: string | null, source: string, args: string | null }
interface Listed {
  runId: string, name: string, status: Status, dryRun: boolean, agents: Counts, costUsd: number, startedAt: number, workspace: string
}
interface OfflineReport { picture: Picture, script: Script | null, transcripts: Transcripts | null }

type Steering = { action: 'pause' | 'stop' | 'retry', call?: string } | { action: 'answer', call: string, text: string }

// The page's own.

type Child = Node | string | false | null | undefined
interface View { element: HTMLElement, draw(run: Run): void }
type Span = [from: number, to: number]
/** One line of the timeline's list: a phase's heading, or one of its calls. */
interface Line { key: string, phase: Phase, call?: Call }
