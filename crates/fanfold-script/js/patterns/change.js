// The change under review: all that differs from where the work left its base, committed or not.

/** @import { Flow } from './crew.js' */
import { grouped, paragraphs, tagged } from './text.js'

/** Where work usually starts from. A remote's branch comes first, since the local one may be far behind it. */
const USUAL_BASES = ['origin/HEAD', 'origin/main', 'origin/master', 'main', 'master', 'trunk', 'develop']
/** An agent that is given more reads it less closely, and has no room left for the files around it. */
const PART_LENGTH = 120_000
/** An agent opens each file that is named and not quoted, so a part has few of those. */
const PART_FILES = 15
const REMEDY = 'name the branch or commit that the change starts from, with --arg base=REF'

/**
 * @param {Flow} flow
 * @param {Fanfold.ChangeOptions} [options]
 * @returns {Promise<Fanfold.Change>}
 */
export async function readChange(flow, { base: given, except = [] } = {}) {
  const git = (/** @type {string[]} */ ...words) => flow.fanfold.sh(['git', ...words], { readOnly: true })

  async function usualBase() {
    const refs = USUAL_BASES.map(name => `refs/${name.includes('/') ? 'remotes' : 'heads'}/${name}`)
    const { stdout } = await git('for-each-ref', '--format=%(refname)', ...refs)
    // With none of them, git's own complaint about the first local one says what is wrong.
    return USUAL_BASES.find((_, index) => stdout.split('\n').includes(refs[index])) ?? 'main'
  }

  const base = given ?? (await usualBase())
  const [diff, others] = await Promise.all([
    git('diff', '--no-color', '--no-ext-diff', '--merge-base', '--end-of-options', base, '--'),
    git('ls-files', '-z', '--others', '--exclude-standard', '--', ':/', ...except.map(path => `:(exclude,literal)${path}`)),
  ])
  const failed = [diff, others].find(({ code }) => code !== 0)
  if (failed) throw new Error(`git cannot compare with ${base}; ${REMEDY}\n${failed.stderr.trim().split('\n')[0]}`)
  const patches = diff.stdout.split(/^(?=diff --git )/m).filter(patch => patch.trim())
  const untracked = others.stdout.split('\0').filter(Boolean)
  if (patches.length + untracked.length === 0) throw new Error(`nothing differs from ${base}; ${REMEDY}`)

  const pieces = patches.flatMap(hunksOf)
  const parts = grouped(pieces, Infinity, PART_LENGTH).map(group => tagged('diff', group.join('').trimEnd()))
  const fresh = grouped(untracked, PART_FILES, Infinity).map(
    group => `These files are new and untracked, so no diff shows them. Read each.\n${tagged('new-files', group.join('\n'))}`,
  )
  if (parts.length > 0 && fresh.length > 0) parts.push(paragraphs([parts.pop(), fresh.shift()]))
  return { base, files: patches.length + untracked.length, untracked, parts: [...parts, ...fresh] }
}

/**
 * Cuts a file's patch that is too long for a part into pieces, each under the file's header.
 * @type {(patch: string) => string[]}
 */
function hunksOf(patch) {
  const room = PART_LENGTH / 2
  if (patch.length <= room) return [patch]
  const start = patch.indexOf('\n@@') + 1
  // A line of minified code can be longer than a part.
  const lines = patch.slice(start).split(/^/m).map(line => (line.length > room ? `${line.slice(0, 1_000)}… (a long line, cut)\n` : line))
  return grouped(lines, Infinity, room).map(group => patch.slice(0, start) + group.join(''))
}
