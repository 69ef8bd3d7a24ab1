// A small MCP server for tests. It speaks on standard input and output, or with `http` on a loopback port that it prints.
import console from 'node:console'
import { appendFileSync, writeFileSync } from 'node:fs'
import { createServer } from 'node:http'
import process from 'node:process'
import { createInterface } from 'node:readline'
import { setInterval } from 'node:timers'

const PIXEL = 'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=='
const text = (words) => ({ type: 'text', text: String(words) })
const image = { type: 'image', mimeType: 'image/png', data: PIXEL }
const never = () => new Promise(() => {})

const reading = {
  pid: () => [text(process.pid)],
  env: () => [text(JSON.stringify(process.env))],
  huge: (input) => [text('line\n'.repeat(input?.lines ?? 200_000) + 'the end')],
  picture: () => [image],
  captioned: () => [text('a caption'), image],
  look: () => (appendFileSync('calls', 'look\n'), process.env.STALL ? never() : [text('looked')]),
}
const changing = {
  save: (input) => (writeFileSync(input.name, 'saved'), [text('saved')]),
  post: () => (appendFileSync('calls', 'post\n'), never()),
  die: () => (console.error('out of cheese'), process.exit(7)),
  freeze: () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0),
}
for (let n = 0; n < Number(process.env.MORE_TOOLS ?? 0); n++) reading[`extra_${n}`] = () => [text(`extra ${n}`)]
const tools = { ...reading, ...changing }

const describe = (name) => ({
  name,
  description: `Does ${name}.`,
  inputSchema: { type: 'object', properties: { name: { type: 'string' } } },
  annotations: { readOnlyHint: name in reading },
})
const methods = {
  initialize: ({ protocolVersion }) => ({ protocolVersion, capabilities: { tools: {} }, serverInfo: { name: 'test', version: '1' } }),
  ping: () => ({}),
  'tools/list': () => ({ tools: Object.keys(tools).map(describe) }),
  'tools/call': async (call) => ({ content: await tools[call.name](call.arguments) }),
}
const answer = async ({ id, method, params }) =>
  id === undefined ? '' : JSON.stringify({ jsonrpc: '2.0', id, result: await methods[method](params) })

if (process.argv[2] === 'http') {
  const server = createServer(async (request, response) => {
    if (request.method !== 'POST') return response.writeHead(405).end()
    if (request.headers.authorization !== 'Bearer made-up-word') return response.writeHead(403).end('who are you?')
    tools.env = () => [text(request.headers.authorization)]
    const body = await answer(JSON.parse((await request.toArray()).join('')))
    return response.writeHead(body ? 200 : 202, { 'content-type': 'application/json' }).end(body)
  })
  server.listen(0, '127.0.0.1', () => console.log(server.address().port))
} else {
  appendFileSync('starts', `${process.pid}\n`)
  console.log('A banner, which is no message.')
  // It stays when its input closes, as careless servers do.
  setInterval(() => {}, 60_000)
  createInterface({ input: process.stdin }).on('line', async (line) => console.log(await answer(JSON.parse(line))))
}
