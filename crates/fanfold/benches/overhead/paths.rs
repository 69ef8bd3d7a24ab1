//! Every other way through the program, on small and large inputs.

use fanfold_core::Api;
use fanfold_testkit::Response;
use serde_json::json;

use crate::{
    meter::{self, median},
    stage::{Runtime::Fanfold, Stage, fan_out, using},
    table::{Table, thousands},
};

pub fn measure() {
    let mut table = Table::of_samples("Other paths");
    wire_formats(&mut table);
    tools(&mut table);
    stored_runs(&mut table);
}

fn wire_formats(table: &mut Table) {
    for (name, api) in [("Messages", Api::Messages), ("Responses", Api::Responses), ("chat", Api::Chat)] {
        table.sample(&format!("400 replies of 8 KB on the {name} API"), || {
            median(3, |watch| {
                let model = |_: &_| Response::text("Some words in a long reply. ".repeat(290));
                let mut stage = Stage::new(Fanfold, &fan_out(400, "{ model: 'lab/model' }"), model);
                stage.sealed = stage.sealed.with_provider("lab", api, &stage.server);
                stage.launch(watch)
            })
        });
    }
}

fn tools(table: &mut Table) {
    for files in [10, 50_000] {
        let mut case = |what: &str, agents, tool, times, input| {
            table.sample(&format!("{what}, {} files", thousands(files)), || {
                let stage = Stage::new(Fanfold, &fan_out(agents, "{}"), using(tool, times, input));
                add_files(&stage, files);
                median(3, |watch| stage.launch(watch))
            });
        };
        case("200 sandboxed commands", 40, "Bash", 5, |turn| json!({ "command": format!("wc -c file-{turn}.txt") }));
        case("10 Greps", 1, "Grep", 10, |turn| json!({ "pattern": format!("fn f{turn}_7\\b") }));
        case("10 Globs", 1, "Glob", 10, |turn| json!({ "pattern": format!("**/f{turn}.rs") }));
        table.sample(&format!("ripgrep for the same 10 patterns, {} files", thousands(files)), || {
            let stage = Stage::new(Fanfold, "", Response::dry);
            add_files(&stage, files);
            median(3, |watch| {
                let mut command = stage.sealed.program("sh");
                command.args(["-c", r#"for n in $(seq 10); do rg -l "fn f${n}_7\b" || [ $? = 1 ] || exit; done"#]);
                meter::measure(command, &stage.sealed.fanfold_home(), watch)
            })
        });
    }
}

/// Source files of 2 KB, a hundred to a folder.
fn add_files(stage: &Stage, files: usize) {
    for file in 0..files {
        let text: String = (0..50).map(|line| format!("pub fn f{file}_{line}() -> usize {{ {line} }}\n")).collect();
        stage.sealed.write(format!("src/part{}/f{file}.rs", file / 100), text);
    }
    stage.sealed.git(&["add", "--all"]);
    stage.sealed.git(&["-c", "gc.auto=0", "commit", "--quiet", "--message=Grow"]);
}

fn stored_runs(table: &mut Table) {
    table.sample("`runs`, with 1,000 stored", || {
        let stage = Stage::new(Fanfold, &fan_out(5, "{}"), Response::dry);
        for _ in 0..1_000 {
            stage.sealed.run(&["run", "bench.js"]).expect_code(0);
        }
        median(5, |watch| stage.fanfold(&["runs", "--limit", "1000"], watch))
    });
    for agents in [10, 10_000] {
        table.sample(&format!("`show`, of {} agents", thousands(agents)), || {
            let stage = Stage::new(Fanfold, &fan_out(agents, "{}"), Response::dry);
            stage.launch(false);
            median(5, |watch| stage.fanfold(&["show"], watch))
        });
    }
}
