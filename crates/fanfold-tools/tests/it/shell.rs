use fanfold_core::Sandbox;
use fanfold_tools::Tool;
use serde_json::json;

use crate::site::{Checked, Site, sandboxes};

fn writing_sites() -> impl Iterator<Item = Site> {
    sandboxes().into_iter().filter(|sandbox| *sandbox == Sandbox::Full).chain([Sandbox::Off]).map(Site::new)
}

#[tokio::test]
async fn output_and_exit_code_come_back() {
    for sandbox in sandboxes().into_iter().chain([Sandbox::Off]) {
        let site = Site::new(sandbox);
        let output = site.bash("cat; echo out; echo err >&2; cat <(echo piped) > /dev/stderr; exit 3").await;
        assert_eq!(output.error(), "out\nerr\npiped\n[Exit code 3]");
        assert!(output.footprint.command_failed && output.footprint.denials.is_empty());
        assert_eq!(output.footprint.read, [String::new()].into());
        assert!(site.bash("echo numberOfSamples filePermission; false").await.footprint.denials.is_empty());
        assert!(site.bash("if").await.error().contains("syntax error"));
        assert_eq!(site.bash("yes | head -1").await.ok(), "y\n");
        assert_eq!(site.bash("kill -9 $$").await.error(), "[Exit code 137]");
        assert_eq!(site.bash("head -c 1000 /dev/zero").await.ok(), "[1000 bytes of binary data]");
    }
}

#[tokio::test]
async fn long_output_keeps_both_ends_and_names_a_file() {
    for sandbox in sandboxes() {
        let site = Site::new(sandbox);
        let output = site.bash("seq 200000").await;
        let text = output.ok();
        assert!(text.len() < 31_000 && text.starts_with("1\n2\n") && text.ends_with("199999\n200000\n"));
        let path = text.split_once("All of it is in ").unwrap().1.split_once(']').unwrap().0;
        site.bash(&format!("seq 200000 | cmp - {path}")).await.ok();
        assert!(site.read(path).await.ok().starts_with("1\t1\n"));
    }
}

#[tokio::test]
async fn what_a_command_wrote_is_measured() {
    for site in writing_sites() {
        site.host("echo out > .gitignore; echo a | tee changed deleted > kept");
        let output = site.bash("echo b > changed; rm deleted; mkdir out new; touch out/x new/x; cat kept").await;
        assert_eq!(output.wrote(), ["changed", "deleted", "new/x"]);
        site.write("by-tool", "").await;
        assert!(site.bash("cat kept").await.wrote().is_empty());
    }
}

#[tokio::test]
async fn a_stopped_command_still_reports_what_it_did() {
    for site in writing_sites() {
        let input = json!({ "command": r#"echo begun; touch file "$TMPDIR/ready"; sleep 600"# });
        let output = site.call_until(Tool::Bash, input, site.signalled("ready")).await;
        assert_eq!(
            (output.error(), output.wrote()),
            ("begun\n[Cancelled before it finished.]", vec!["$TMPDIR/ready", "file"])
        );
        assert!(!output.footprint.command_failed);

        let output = site.call(Tool::Bash, json!({ "command": "touch late; yes", "timeout": 300 })).await;
        assert!(output.error().contains("Timed out after 300 ms") && output.footprint.command_failed);
        assert_eq!(output.wrote() == ["late"], site.at("late").exists());
    }
}

#[tokio::test]
async fn heavy_commands_queue_and_cheap_ones_do_not() {
    let (site, cores) = (Site::new(Sandbox::Off), std::thread::available_parallelism().unwrap().get());
    let hold = |n| format!(r#"sh -c 'touch "$TMPDIR/{n}"; until test -e go; do sleep 0.01; done'"#);
    let holders: Vec<_> = (0..cores).map(hold).collect();
    let holding = futures_util::future::join_all(holders.iter().map(|command| site.bash(command)));
    let others = async {
        for n in 0..cores {
            site.signalled(&n.to_string()).await;
        }
        // This one outwaits its own timeout in the queue.
        let queued = site.call(Tool::Bash, json!({ "command": "sh -c 'cat go'", "timeout": 3_000 }));
        let cheap = site.bash("sleep 3.1; echo released > next; mv next go");
        let cancelled =
            site.call_until(Tool::Bash, json!({ "command": "sh -c 'touch never'" }), tokio::task::yield_now());
        let (queued, _, cancelled) = tokio::join!(queued, cheap, cancelled);
        assert_eq!((queued.ok(), cancelled.error()), ("released\n", "Cancelled."));
    };
    tokio::join!(holding, others);
}
