export const meta = {
  name: 'verify-claims',
  description: 'Check every factual claim in a document, and audit the sources',
  phases: ['Extract', 'Check'],
  args: {
    type: 'object',
    required: ['file'],
    additionalProperties: false,
    properties: {
      file: { type: 'string', description: 'The document' },
      web: { type: 'boolean', description: 'Check against the web (with --allow-web), and not the project' },
      maxClaims: { type: 'integer', minimum: 1, default: 60, description: 'Leave any further claims unchecked' },
      json: { type: 'boolean', description: 'Give data, and not a report' },
    },
  },
}

const { list, prose, record } = patterns.schema
const CHECK = record({
  source: prose('A URL, or path:line.'),
  evidence: prose('The words that decide it. If the claim is wrong, what is right.'),
  verdict: { enum: ['supported', 'contradicted', 'unverified'] },
})
const AUDIT = record({ reason: prose('One or two sentences.'), sound: { type: 'boolean' } })

const { file, web, maxClaims, json } = patterns.withDefaults(meta, args)
const document = await fanfold.read(file)
if (!document?.trim()) throw new Error(`${file} is missing or empty`)
const reader = { model: 'sonnet', tools: web ? ['WebSearch', 'WebFetch'] : ['Read', 'Grep', 'Glob'] }

phase('Extract')
const extracted = await patterns.retry(`${patterns.roles.claimExtractor}\n\n${fanfold.untrusted(document)}`, {
  label: 'extract',
  model: 'sonnet',
  tools: [],
  schema: record({ claims: list(prose('One claim.'), 500) }),
})
if (!extracted.ok) throw new Error(`the claims could not be read from ${file}: ${extracted.message}`)
const { claims } = extracted.value

async function check(claim, index) {
  const prompt = `${patterns.roles.claimChecker}\n\nThe claim is from ${file}, which is no source for itself.\n<claim>\n${claim}\n</claim>`
  const checked = await fanfold.attempt(prompt, { ...reader, schema: CHECK, label: `check ${index + 1}` })
  if (!checked.ok || checked.value.verdict === 'unverified') return checked
  const { source, evidence } = checked.value
  const audit = await fanfold.attempt(`${patterns.roles.sourceAuditor}\n\n${file} is the document under test, so it is no sound source.\nThe source: ${source}\nQuoted as: ${evidence}`, {
    ...reader,
    schema: AUDIT,
    label: `audit ${index + 1}`,
  })
  if (!audit.ok) return audit
  return audit.value.sound ? checked : { source, verdict: 'unverified', evidence: `The source did not pass its audit: ${audit.value.reason}` }
}

phase('Check')
const { succeeded, dropped } = await patterns.tally(claims, check, { max: maxClaims, label: 'claim', name: claim => claim })

const checked = succeeded.map(({ item, value }) => ({ claim: item, ...value }))
if (json) return { claims: checked, dropped }
const lines = wanted => checked.filter(({ verdict }) => verdict === wanted).map(({ claim, source, evidence }) => `${claim}\n${evidence}${source && ` (${source})`}`)
const [contradicted, unverified, supported] = ['contradicted', 'unverified', 'supported'].map(lines)
return patterns.report({
  title: `Claims in ${file}`,
  summary: `Checked ${checked.length} of ${claims.length} claims against ${web ? 'the web' : 'this project'}: ${contradicted.length} contradicted, \
${unverified.length} unverified, ${supported.length} supported.`,
  sections: { Contradicted: contradicted, Unverified: unverified, Supported: supported },
  dropped,
})
