//! WebFetch and WebSearch. Every address here is a loopback server of the test's own.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    sync::{Arc, Mutex},
};

use fanfold_core::{Api, Usage};
use fanfold_testkit::{ApiError, Request, Response, Sealed, Server, ToolOutput};
use serde_json::{Value, json};

use crate::rig::{BINARY, Expect, Rig, assert_contains, column, rejection};

const LOOPBACK_RULE: [&str; 2] = ["--allow", "WebFetch(domain:127.0.0.1)"];

/// A web server that answers each path with bytes of HTTP.
struct Site {
    port: u16,
    heads: Arc<Mutex<Vec<String>>>,
}

impl Site {
    fn start(answer: impl Fn(&str) -> Vec<u8> + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let site = Self { port: listener.local_addr().unwrap().port(), heads: Arc::default() };
        let heads = site.heads.clone();
        std::thread::spawn(move || {
            for mut socket in listener.incoming().flatten() {
                let lines = BufReader::new(&socket).lines().map_while(Result::ok);
                let head = lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n");
                heads.lock().unwrap().push(head.clone());
                drop(socket.write_all(&answer(head.split(' ').nth(1).unwrap_or_default())));
            }
        });
        site
    }

    fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}{path}", self.port)
    }

    fn heads(&self) -> Vec<String> {
        self.heads.lock().unwrap().clone()
    }
}

fn http(status: u16, header: &str, body: impl AsRef<[u8]>) -> Vec<u8> {
    [format!("HTTP/1.1 {status} X\r\nconnection: close\r\n{header}\r\n\r\n").as_bytes(), body.as_ref()].concat()
}

fn page(content_type: &str, body: impl AsRef<[u8]>) -> Vec<u8> {
    http(200, &format!("content-type: {content_type}"), body)
}

fn redirect(target: &str) -> Vec<u8> {
    http(302, &format!("location: {target}"), "")
}

/// One agent, which makes these calls in its first turn. Searches by the provider get `searches`, in turn.
fn agent(tool: &'static str, inputs: &[Value], searches: Vec<Response>) -> Rig {
    let rig = Rig::new("return await agent('Look it up')");
    let calls = inputs.iter().fold(Response::empty(), |response, input| response.and_tool(tool, input.clone()));
    let mut searches = searches.into_iter();
    rig.model(move |request| match request.turn() {
        _ if request.tool_names() == ["web_search"] => searches.next().expect("no more searches"),
        1 => calls.clone(),
        _ => Response::text("done"),
    });
    rig
}

fn fetcher(urls: &[String]) -> Rig {
    agent("WebFetch", &urls.iter().map(|url| json!({ "url": url, "prompt": "all" })).collect::<Vec<_>>(), Vec::new())
}

fn searcher(count: usize, searches: Vec<Response>) -> Rig {
    agent("WebSearch", &vec![json!({ "query": "rust & c++" }); count], searches)
}

fn results(rig: &Rig) -> Vec<ToolOutput> {
    rig.server.requests().last().unwrap().tool_results().to_vec()
}

fn fixed_prompt_bytes(request: &Request) -> usize {
    request.system().len() + request.json()["tools"].to_string().len()
}

#[test]
fn the_tools_come_with_the_flag_and_the_prompt_stays_small() {
    let rig = Rig::new("return await agent('Hello')");
    for (flags, tools, words) in [
        (&[][..], &[][..], "You have no web tools"),
        (&LOOPBACK_RULE, &["WebFetch"], "can fetch only from 127.0.0.1"),
        (&["--allow-web"], &["WebFetch", "WebSearch"], "cite the URLs"),
    ] {
        rig.launch(flags).report(0);
        let [request] = rig.sent().try_into().unwrap();
        assert_eq!(request.tool_names()[6..], *tools);
        assert_contains(request.system(), words);
        assert!(fixed_prompt_bytes(&request) < 7_000, "{}", fixed_prompt_bytes(&request));
    }
}

#[test]
fn each_kind_of_page_is_read_or_explained() {
    let site = Site::start(|path| match path {
        "/old" => http(301, "set-cookie: id=1\r\nlocation: docs/new", ""),
        "/docs/new" => page("text/html", "<script>spy()</script><nav>Menu</nav><h1>Hi</h1><a href=next>Next</a>"),
        "/json" => page("application/ld+json", r#"{"a_b": "<b>"}"#),
        "/header" => page("text/plain; charset=ISO-8859-1", b"caf\xE9"),
        "/meta" => page("text/html", b"<meta charset='shift_jis'><p>\x93\xFA\x96\x7B"),
        "/utf16" => page("text/plain", b"\xFF\xFEh\0i\0"),
        "/untyped" => page("application/octet-stream", "fn main() {}"),
        "/app" => page("text/html", "<title>App</title><div id=root></div>"),
        "/pdf" => page("application/pdf", "%PDF-1.7"),
        "/binary" => page("application/octet-stream", b"\x7FELF\0\0"),
        "/loop" => redirect("/loop"),
        "/cut" => http(200, "content-length: 100", "half"),
        _ => http(404, "content-type: text/plain", "No such page"),
    });
    let new = format!("{}\n\n# Hi\n\n[Next]({})", site.url("/docs/new"), site.url("/docs/next"));
    let cases = [
        ("/old", false, &*new),
        ("/json", false, r#"{"a_b": "<b>"}"#),
        ("/header", false, "café"),
        ("/meta", false, "日本"),
        ("/utf16", false, "\n\nhi"),
        ("/untyped", false, "fn main() {}"),
        ("/app", false, "may need JavaScript"),
        ("/pdf", true, "is application/pdf"),
        ("/binary", true, "is a binary file"),
        ("/loop", true, "redirects more than 10 times"),
        ("/cut", true, "broke off"),
        ("/missing", true, "HTTP 404 Not Found. No such page"),
    ];
    let rig = fetcher(&cases.map(|(path, ..)| site.url(path)));
    assert_eq!(rig.launch(&LOOPBACK_RULE).report(0)["denials"], json!([]));
    assert_eq!(results(&rig).len(), cases.len());
    for ((path, is_error, text), result) in cases.into_iter().zip(results(&rig)) {
        assert_contains(&result.text, text);
        assert_eq!(result.is_error, is_error, "{path}");
    }
    let heads = site.heads().join("\n").to_lowercase();
    assert!(["cookie", "authorization", "referer", rig.server.key()].iter().all(|word| !heads.contains(word)));
}

#[test]
fn a_long_page_is_read_in_parts_that_add_up() {
    let text = "日本語".repeat(12_000);
    let body = text.clone();
    let site = Site::start(move |_| page("text/plain", &body));
    let (rig, url) = (Rig::new("return await agent('Read it')"), site.url("/"));
    rig.model(move |request| {
        let last = request.tool_results().first().map_or("offset 0.]", |result| &result.text);
        match last.strip_suffix(".]").and_then(|text| text.rsplit_once("offset ")) {
            Some((_, offset)) => Response::tool("WebFetch", json!({ "url": url, "offset": offset })),
            None => {
                let parts = request.all_tool_results().into_iter().map(|result| result.text.lines().nth(2).unwrap());
                Response::text(parts.collect::<String>())
            }
        }
    });
    assert_eq!(rig.launch(&LOOPBACK_RULE).result(), text);
    assert_eq!(site.heads().len(), 3);
}

#[test]
fn hostile_pages_cost_only_their_own_fetch() {
    let site = Site::start(|path| match path {
        "/deep" => page("text/html", "<span>".repeat(3_000)),
        "/quadratic" => page("text/html", "<div>".repeat(400_000)),
        _ => page("text/plain", "x".repeat(11 << 20)),
    });
    let rig = fetcher(&["/deep", "/quadratic", "/huge"].map(|path| site.url(path)));
    assert_eq!(rig.launch(&LOOPBACK_RULE).result(), "done");
    let [deep, quadratic, huge] = results(&rig).try_into().unwrap();
    assert_contains(&deep.text, "too deeply nested");
    assert_contains(&quadratic.text, "too deeply nested");
    assert!(huge.text.len() < 51_000 && huge.text.ends_with("[Only the first 10 MiB of the page were downloaded.]"));
}

#[test]
fn loopback_is_refused_in_every_spelling_until_a_rule_names_it() {
    let site = Site::start(|_| page("text/plain", "inside"));
    let proxy = Site::start(|_| page("text/plain", "by proxy"));
    let hosts = ["127.0.0.1", "2130706433", "0x7f.1", "localhost", "[::ffff:127.0.0.1]"];
    let rig = fetcher(&hosts.map(|host| format!("http://{host}:{}/", site.port)));
    let rig = rig.adjusted(|sealed| sealed.with_env("http_proxy", proxy.url("")));
    let output = rig.launch(&["--allow-web"]).says("allow it with --allow 'WebFetch(domain:localhost)'");
    assert_eq!(column(&output.report(0)["denials"], "tool"), ["WebFetch"; 5]);
    assert!(results(&rig).iter().all(|result| result.text.contains("is not public (loopback)")));
    assert_eq!(site.heads().len(), 0);

    assert_eq!(rig.plan(&[]), ["reused"]);
    rig.resume(&LOOPBACK_RULE).report(0);
    let fetched: Vec<_> = results(&rig).iter().map(|result| result.text.ends_with("inside")).collect();
    assert_eq!(fetched, [true, true, true, false, false]);
    assert_eq!(proxy.heads().len(), 0);
}

#[test]
fn a_redirect_is_judged_like_the_first_request() {
    let inner = Site::start(|_| page("text/plain", "inside"));
    let port = inner.port;
    let site = Site::start(move |path| match path {
        "/name" => redirect(&format!("http://localhost:{port}/")),
        "/login" => redirect(&format!("http://me:made-up@127.0.0.1:{port}/")),
        _ => redirect("file:flow.js"),
    });
    let rig = fetcher(&["/name", "/login", "/file"].map(|path| site.url(path)));
    for (flags, first) in [(&[][..], "not one of the hosts"), (&["--allow-web"], "not public (loopback)")] {
        let reasons = column(&rig.launch(&[flags, &LOOPBACK_RULE].concat()).report(0)["denials"], "reason");
        assert_eq!(reasons.len(), 3);
        reasons.iter().zip([first, "holds a login", "not file"]).for_each(|(it, part)| assert_contains(it, part));
    }
    assert_eq!(inner.heads().len(), 0);
}

#[test]
fn the_providers_search_is_retried_billed_and_not_bought_twice() {
    let found = Response::search(&[("The Book", "https://book.example/")]).and_text("It has chapters.");
    let found = found.usage(Usage { input_tokens: 9_000, output_tokens: 50, ..Usage::default() });
    let rig = searcher(2, vec![ApiError::Overloaded.into(), found.clone(), rejection(), found]);
    rig.launch(&["--allow-web"]).says("the provider refused a web search").says("searxng_url").report(4);

    let report = rig.resume(&[]).report(0);
    let [search, answer] = rig.sent().try_into().unwrap();
    assert_eq!((search.prompt(), &search.json()["tools"][0]["max_uses"]), ("rust & c++", &json!(1)));
    let listing = "The Book\nhttps://book.example/\n\nWhat they say, as summarised by a model:\nIt has chapters.";
    assert_eq!(answer.tool_results().iter().map(|result| &result.text).collect::<Vec<_>>(), [listing; 2]);
    assert_eq!(report["usage"]["costUsd"], rig.server.tally().bill.dollars());
}

#[test]
fn openai_searches_with_its_own_tool() {
    let found = Response::search(&[("The Book", "https://book.example/")]).and_text("It has chapters.");
    let rig = searcher(2, vec![found, Response::failed_search().and_text("I recall it")]);
    let sealed = Sealed::new(BINARY).with_openai(&rig.server);
    sealed.write("flow.js", rig.read("flow.js"));
    let report = sealed.run(&["run", "flow.js", "--json", "--allow-web", "--model", "gpt-5.6-terra"]).report(0);
    assert_eq!(rig.sent()[1].json()["max_tool_calls"], 1);
    let [found, failed] = results(&rig).try_into().unwrap();
    assert_eq!(found.text, "https://book.example/\n\nWhat they say, as summarised by a model:\nIt has chapters.");
    assert!(failed.text.contains("The search failed") && !failed.text.contains("recall"));
    assert_eq!(report["usage"]["costUsd"], rig.server.tally().bill.dollars());
}

#[test]
fn a_search_waits_for_room_under_the_ceiling() {
    let rig = searcher(1, vec![Response::search(&[])]);
    assert_contains(rig.launch(&["--allow-web", "--max-cost", "0.2"]).report(4)["error"].as_str().unwrap(), "ceiling");
    assert_eq!(rig.sent().len(), 1);
    rig.resume(&["--max-cost", "1"]).report(0);
    assert_eq!(results(&rig)[0].text, "No results.");
}

#[test]
fn what_a_model_says_without_searching_is_no_result() {
    let rig = searcher(2, vec![Response::text("I recall it"), Response::failed_search().and_text("I recall it")]);
    rig.launch(&["--allow-web"]).says("a web search failed").says("did not search").says("unavailable").report(0);
    assert_eq!(results(&rig).iter().filter(|result| result.is_error && !result.text.contains("recall")).count(), 2);
}

#[test]
fn searxng_is_used_when_config_names_it() {
    let answers = Mutex::new(vec![
        page("application/json", r#"{"results": [], "unresponsive_engines": [["brave", "timeout"]]}"#),
        page("application/json", r#"{"results": [{"title": "T", "url": "https://t.example", "content": "Text"}]}"#),
        http(403, "content-type: text/html", "Forbidden"),
    ]);
    let site = Site::start(move |_| answers.lock().unwrap().pop().unwrap());
    let config = format!("searxng_url = '{}'", site.url("/searx/"));
    let rig = searcher(2, Vec::new()).adjusted(|sealed| sealed.with_config(&config));
    rig.launch(&["--allow-web"]).says("add `json` to `search.formats`").report(4);

    rig.resume(&[]).says("got no answer from its engines (brave: timeout)").report(0);
    let [found, failed] = results(&rig).try_into().unwrap();
    assert_eq!((&*found.text, failed.is_error), ("T\nhttps://t.example\nText", true));
    assert_contains(&site.heads()[0], "GET /searx/search?q=rust+%26+c%2B%2B&format=json ");
}

#[test]
fn a_model_that_cannot_search_is_found_out_before_it_is_paid() {
    let server = Server::dry();
    let sealed = Sealed::new(BINARY).with_provider("lab", Api::Messages, &server);
    sealed.script("flow.js", "await agent('Think'); await agent('Use WebSearch')");
    let output = sealed.run(&["run", "flow.js", "--model", "lab/m", "--allow-web"]).expect_code(4);
    output.says("agents can fetch pages but not search").says("a call asks for WebSearch").says("set searxng_url");
    let [request] = server.requests().try_into().unwrap();
    assert_eq!(request.tool_names().last(), Some(&"WebFetch"));
    assert_contains(request.system(), "You cannot search the web");
}
