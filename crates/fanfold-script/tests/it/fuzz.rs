//! Damaged scripts.

use fanfold_script::Script;
use fanfold_testkit::fuzz;

const SCRIPTS: [&str; 4] = [
    "#!/usr/bin/env fanfold\r\nexport const meta = { name: 'a', description: `é`, needs: ['web', 'Bash(gh *)'],\r\n\
     phases: [{ title: 'One', model: 'opus' }], args: { type: 'object', properties: { n: { minimum: -1 } } } }\r\n\
     return await agent(`${args.n} 😀`, { model: 'haiku', fallback: ['opus'] })",
    include_str!("../../../fanfold/tests/conformance/pipeline-odd-input.js"),
    include_str!("../../../fanfold/tests/conformance/text-and-schema.js"),
    "export const meta = { name: 'b', description: 'b' }\nconst m = { model: 'opus' }, r = /(?<a>[a-z])\\k<a>/v\n\
     outer: for (const x of [1n]) { do { if (x) continue outer } while (class { #a = 1 }) }\n\
     try { for await (const y of []) agent('x', { ...m }) } catch { import('fs') } finally { return /* é */ }",
];

#[test]
fn a_script_parses_or_is_refused_at_a_line_that_it_has() {
    fuzz(2_000, |mutator| {
        let source = mutator.text(&SCRIPTS);
        let lines = 1..=source.split(['\n', '\r', '\u{2028}']).count();
        match Script::parse("test.js", &source) {
            Ok(script) => {
                assert!(script.models().all(|(_, place)| lines.contains(&(place().line as usize))));
                drop(script.check_args(None));
            }
            Err(error) => assert!(error.location.is_none_or(|place| lines.contains(&(place.line as usize)))),
        }
    });
}
