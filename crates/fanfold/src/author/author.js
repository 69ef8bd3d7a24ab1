export const meta = { name: 'draft', description: 'Has an agent draft a workflow for `fanfold do`' }

// A leg that only records the flags of a resume.
if (args.draft) return args.draft

const draft = await fanfold.attempt(args.brief.prompt, args.options)
if (!draft.ok) throw new Error(`the author gave no draft: ${draft.message}`)
return draft.value
