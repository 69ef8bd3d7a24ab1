//! The three wire formats against a server that somebody else wrote, with a real, if tiny, model.

use fanfold_testkit::{Running, Sealed, peer, wait_until};

use crate::stage::{begin, sealed};

const SCRIPT: &str = r#"return await agent(
    'Call the Read tool with the file_path "note.txt". Answer with <tool_call> and nothing else.',
    { model: 'llama/small', tools: ['Read'], maxTurns: 1 })"#;

/// One test, so that one server serves all three.
#[test]
#[ignore = "run by scripts/test-peers"]
fn each_wire_format_makes_a_tool_call() {
    let home = sealed();
    let (_server, url) = start_server(&home);
    for (api, base_url) in [("messages", &url), ("responses", &format!("{url}/v1")), ("chat", &format!("{url}/v1"))] {
        let sealed = sealed()
            .with_config(&format!("[providers.llama]\napi = {api:?}\nbase_url = {base_url:?}"))
            .with_config("[models.'llama/small']\noutput_tokens = 200\ncontext_tokens = 8192");
        sealed.write("note.txt", "The password is plum.");
        let report = begin(&sealed, SCRIPT).wait().expect_code(0).json();
        assert!(report["usage"]["outputTokens"].as_u64() > Some(0), "{api}: {report}");

        // The model's last words are too feeble to judge. That it had any shows that the server took the result.
        let transcript = sealed.run(&["show", &sealed.run_ids()[0], "1"]).expect_code(0).stdout;
        assert!(transcript.contains("The password is plum."), "{api}: the file was not read:\n{transcript}");
    }
}

fn start_server(sealed: &Sealed) -> (Running, String) {
    let mut command = sealed.program("nice");
    command.arg(peer("llama-server")).arg("--model").arg(peer("model.gguf"));
    command.arg("--chat-template-file").arg(sealed.write("tools.jinja", include_str!("tools.jinja")));
    command.args("--jinja --offline --host 127.0.0.1 --port 0 --temp 0 --parallel 1 --threads 1".split(' '));
    let mut server = sealed.start(command);
    let mut url = None;
    wait_until(|| {
        let log = server.stderr();
        assert!(!server.has_ended(), "llama-server ended:\n{log}");
        url = log.split_once("server is listening on ").and_then(|(_, rest)| Some(rest.split_once('\n')?.0.to_owned()));
        url.is_some()
    });
    (server, url.expect("the wait is over"))
}
