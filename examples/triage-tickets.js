export const meta = {
  name: 'triage-tickets',
  description: 'Sort support tickets by category, and pick out the urgent ones',
  whenToUse: 'Pass a list of {id, text} as args, or nothing to use the sample tickets.',
  phases: ['Classify'],
}

/** @typedef {{ id: string, text: string }} Ticket */
/** @typedef {{ category: string, urgent: boolean }} Verdict */

const CATEGORIES = {
  payment: 'anything about money, even a mistake: charges, fees, refunds, invoices, prices and discounts',
  delivery: 'an order, parcel or courier: late, lost, damaged or the wrong item',
  bug: 'the app or a device is broken: errors, crashes, outages and glitches',
  feature: 'a wish for something that does not exist yet',
  account: 'signing in, passwords, users, security and personal details',
}

const VERDICT = {
  type: 'object',
  properties: { category: { enum: Object.keys(CATEGORIES) }, urgent: { type: 'boolean' } },
  required: ['category', 'urgent'],
}

// A large model needs only the definitions. A small one learns far more from worked examples.
/** @type {[text: string, category: keyof typeof CATEGORIES, urgent: boolean][]} */
const EXAMPLES = [
  ['My package was due on Monday and has not come yet.', 'delivery', false],
  ['The service is down and none of our staff can do their jobs.', 'bug', true],
  ['Where can I download a receipt for last month?', 'payment', false],
  ['Please let me sort the device list by name.', 'feature', false],
  ['I think I have been hacked: there are devices on my login that are not mine.', 'account', true],
  ['The save button does nothing until I click it a second time.', 'bug', false],
  ['You sent me the wrong cable with my order.', 'delivery', false],
  ['I would like my money back for the extra seat.', 'payment', false],
  ['How do I add my partner as a second user?', 'account', false],
  ['Top priority!! Make the icons bigger.', 'feature', false],
  ['The parts for the launch tonight are lost in transit, and we will have to call it off.', 'delivery', true],
  ['You keep charging our card every few minutes and it is nearly at its limit.', 'payment', true],
  ['The clock in the header shows the wrong time.', 'bug', false],
  ['Where do I change my password?', 'account', false],
  ['Has my order been sent yet?', 'delivery', false],
  ['There is a wrong amount on my bill: it should be $20, not $35.', 'payment', false],
]

const BRIEF = `Classify a support ticket. The categories are:
${Object.entries(CATEGORIES).map(([name, meaning]) => `- ${name}: ${meaning}`).join('\n')}

A ticket is urgent only if serious harm is happening now: an outage, a break-in, lost data, or work at a standstill.

Past tickets:
${EXAMPLES.map(([text, category, urgent]) => `"${text}" has category "${category}", urgent ${urgent}.`).join('\n')}

What is the category of this new ticket, and is it urgent?`

/** @type {Ticket[]} */
const tickets = args ?? sampleTickets()
if (!Array.isArray(tickets) || !tickets.every((ticket) => ticket?.id != null && typeof ticket.text === 'string')) {
  throw new Error('args must be a list of tickets, such as [{"id": "T-1", "text": "I cannot sign in"}]')
}

phase('Classify')
// A call that fails leaves null in its place, so one bad ticket costs nothing but its own verdict.
const verdicts = /** @type {(Verdict | null)[]} */ (
  await parallel(
    // The ticket comes last, so that every prompt has the same opening and a model can reuse its work on it.
    tickets.map(({ id, text }) => () =>
      agent(`${BRIEF}\n${JSON.stringify(text)}`, { label: String(id), model: 'haiku', tools: [], schema: VERDICT }),
    ),
  )
)

// Counting is the script's job: code does it exactly, and for nothing.
const sorted = tickets.flatMap((ticket, index) => {
  const verdict = verdicts[index]
  return verdict ? [{ ...ticket, ...verdict }] : []
})
log(`Classified ${sorted.length} of ${tickets.length} tickets`)

return {
  counts: Object.fromEntries(
    Object.keys(CATEGORIES).map((name) => [name, sorted.filter(({ category }) => category === name).length]),
  ),
  urgent: sorted.filter(({ urgent }) => urgent).map(({ id, category, text }) => ({ id, category, text })),
  unclassified: tickets.filter((_, index) => !verdicts[index]),
}

/** Made-up tickets for a made-up shop that sells home sensors, with an app and a subscription. */
function sampleTickets() {
  return [
    'My card shows two charges of $29 for March. Can you reverse one of them?',
    'The dashboard has returned a 502 for our whole team since 9:00, and we cannot monitor any of our freezers.',
    'Would you consider a widget for the lock screen? I check the temperature ten times a day.',
    'Tracking has said "label created" for a week now. Has order 55120 actually left the warehouse?',
    'I got married and would like to change the name and email address on my profile.',
    'Someone in another country just signed in as me and changed my password. They can see my cameras!',
    'In the weekly chart, Sunday is drawn twice. Only cosmetic, but I thought you should know.',
    'Our accountant needs the VAT number added to the last three invoices.',
    'the box arrived crushed and one of the two sensors is missing',
    'It would be great to export readings straight to Google Sheets.',
    "Since this morning's update the app wipes our saved history every time it opens. We are losing data right now.",
    'The reset link never reaches my inbox. No rush, I am still signed in on my tablet.',
    'You took $4,900 instead of $49 and my account is overdrawn. Rent is due tomorrow, please fix this today.',
    'Do you deliver to the Faroe Islands, and how long does it take?',
    'Love the product! Any plans to support Home Assistant?',
    'On Android 15 the app closes when I rotate the phone on the settings page. It works again after reopening.',
    'I cancelled in January but was billed again in February.',
    'Please close my account and erase my personal data.',
    'Our clinic opens tomorrow at 8 and the fridge sensors went to the wrong address. We cannot store vaccines without them.',
    'URGENT!!! You really need to offer more colour themes.',
  ].map((text, index) => ({ id: `T-${101 + index}`, text }))
}
