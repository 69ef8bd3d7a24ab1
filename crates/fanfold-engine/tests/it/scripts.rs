//! Generated workflows, made of the shapes that real ones use.
//!
//! A prompt says what its agent touches: `reads:a` or `writes:b`.

use fanfold_script::Script;
use fastrand::Rng;

const CHILD: &str = "return pipeline(args, item => agent(`child ${item}`), found => agent(`child checks ${found}`))";

/// `$` stands for a name that is the statement's own, and `@` for some use of a file.
const SHAPES: &[&str] = &[
    "last = await agent(`$ @ after ${last}`); out.push(last)",
    "out.push(await agent('$ @', { label: '$' }))",
    "out.push(await pipeline([1, 2, 3], n => agent(`$ @ ${n}`), (found, n) => agent(`$ second @ ${n} ${found}`)))",
    // The second stage's prompt is the same for every item, and whatever the first stage did.
    "out.push(await pipeline([1, 2], n => agent(`$ writes:a ${n}`, { label: `$ ${n}` }), () => agent('$ tests reads:a')))",
    "out.push(await parallel([1, 2].map(n => () => parallel([1, 2].map(m => () => agent(`$ @ ${n}.${m}`))))))",
    "later.push(agent('$ @ awaited later').then(found => agent(`$ follows ${found}`)))",
    "await parallel([1, 2, 3].map(n => async () => { seen.add(await agent(`$ ${n}`)); out.push(await agent(`$ knows ${[...seen]}`)) }))",
    "out.push(await parallel([0, 1, 2].map(() => () => agent('$ @ vote'))))",
    "for (const n of [0, 1, 2]) out.push(await agent('$ vote in turn', { label: `$ ${n}` }))",
    "out.push(await retry(() => agent('$ @ retried')))",
    "out.push(await parallel([1, 2].map(n => () => retry(tries => agent(`$ ${n} noted.` + (tries ? ` Try ${tries}.` : ''))))))",
    "out.push(await workflow('child', ['$', last]))",
    "await agent('$ costs tokens'); out.push(await agent(`$ has spent ${budget.spent()}`))",
    "{ const chat = fanfold.session(); out.push(await Promise.all([chat.send('$ @ opens'), chat.send('$ goes on @')])) }",
    "out.push(await parallel(['**', 'a', '*', 'b'].map(glob => () => agent(`$ @ owns ${glob}`, { files: [glob] }))))",
    "out.push(await pipeline(['a', 'b'], own => agent(`$ @ ${own}`, { files: [own, 'c'] }), (_, own) => agent(`$ again ${own}`, { files: [own] })))",
    "await sleep(30); out.push(await agent('$ @ after a nap'))",
];

/// Shapes that leave a call behind, which a resume may rightly see win.
const RACES: &[&str] = &[
    "last = await Promise.race([agent('$ @ in time'), sleep(20).then(() => 'late')]); out.push(last)",
    "last = await Promise.any([agent('$ hare'), agent('$ tortoise')]); out.push(last)",
];

#[derive(Clone)]
pub struct Workflow {
    statements: Vec<String>,
}

impl Workflow {
    pub fn generate(rng: &mut Rng, races: bool) -> Self {
        let mut shapes: Vec<_> = (0..rng.usize(2..=3)).map(|_| SHAPES[rng.usize(..SHAPES.len())]).collect();
        if races {
            shapes.insert(rng.usize(..shapes.len()), RACES[rng.usize(..RACES.len())]);
        }
        let uses = ["", "reads:a", "reads:b", "writes:a", "writes:b"];
        let fill = |(index, shape): (usize, &str)| {
            let named = shape.replace("${", "\0").replace('$', &format!("s{index}")).replace('\0', "${");
            named
                .split('@')
                .map(str::to_owned)
                .reduce(|text, rest| text + uses[rng.usize(..uses.len())] + &rest)
                .unwrap()
        };
        Self { statements: shapes.into_iter().enumerate().map(fill).collect() }
    }

    /// Rewords the first prompt of one statement.
    pub fn edited(&self, rng: &mut Rng) -> Self {
        let mut edited = self.clone();
        let index = rng.usize(..self.statements.len());
        edited.statements[index] =
            self.statements[index].replacen(&format!("s{index} "), &format!("s{index} anew "), 1);
        edited
    }

    pub fn script(&self) -> Script {
        script(&format!(
            "const out = [], later = [], seen = new Set(); let last = 'nothing'
             {};
             return [out, await Promise.all(later)]",
            self.statements.join(";\n")
        ))
    }
}

pub fn script(body: &str) -> Script {
    let source = format!(
        "export const meta = {{ name: 'simulated', description: 'A generated workflow' }};
         {body}
         function sleep(ms) {{ return new Promise(done => setTimeout(done, ms)) }}
         async function retry(ask) {{
           for (let tries = 0; tries < 3; tries++) {{
             const found = await ask(tries)
             if (found) return found
             await sleep(10)
           }}
           return null
         }}"
    );
    Script::parse("simulated.js", &source).unwrap_or_else(|error| panic!("{error} in {source}"))
}

pub fn child() -> Script {
    script(CHILD)
}
