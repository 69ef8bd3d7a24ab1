//! Headless Chromium, driven over its DevTools pipe.

use std::{
    io::{BufRead, BufReader, Write},
    os::unix::process::CommandExt,
    process::{Child, Stdio},
    sync::mpsc::{self, Receiver},
    thread,
};

use rustix::process::{Pid, Signal, geteuid, kill_process_group};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    Sealed,
    require::locate,
    wait::{PATIENCE, holds_within},
};

/// Chromium reads its commands from descriptor 3, and answers on 4.
const LAUNCH: &str = r#"exec "$0" "$@" 3<&0 4>&1 </dev/null >/dev/null"#;

/// With these, it reaches nothing but loopback.
const FLAGS: [&str; 11] = [
    "--headless",
    "--remote-debugging-pipe",
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--window-size=1400,1000",
];

/// One tab. Check [`require("chromium")`](crate::require) first.
pub struct Browser {
    child: Child,
    messages: Receiver<Value>,
    events: Vec<Value>,
    session: Value,
    sent: u64,
    _profile: TempDir,
}

impl Browser {
    pub fn open(sealed: &Sealed, url: &str) -> Self {
        let profile = TempDir::new().expect("a scratch folder");
        let mut command = sealed.program("sh");
        command.args(["-c", LAUNCH]).arg(locate("chromium").expect("chromium on the PATH")).args(FLAGS);
        command.arg(format!("--user-data-dir={}", profile.path().display())).env("TMPDIR", profile.path());
        // Its sandbox refuses to start as root.
        command.args(geteuid().is_root().then_some("--no-sandbox"));
        command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.spawn().expect("chromium starts");
        let (sender, messages) = mpsc::channel();
        let lines = BufReader::new(child.stdout.take().expect("a pipe")).split(0).map_while(Result::ok);
        thread::spawn(move || {
            lines.flat_map(|line| serde_json::from_slice(&line)).try_for_each(|line| sender.send(line))
        });

        let mut browser =
            Self { child, messages, events: Vec::new(), session: Value::Null, sent: 0, _profile: profile };
        let target = browser.send("Target.createTarget", json!({ "url": "about:blank" }))["targetId"].take();
        let mut attached = browser.send("Target.attachToTarget", json!({ "targetId": target, "flatten": true }));
        browser.session = attached["sessionId"].take();
        for domain in ["Runtime", "Log", "Network"] {
            browser.send(&format!("{domain}.enable"), json!({}));
        }
        browser.visit(url);
        browser
    }

    pub fn visit(&mut self, url: &str) {
        self.send("Page.navigate", json!({ "url": url }));
    }

    /// Any DevTools command.
    #[track_caller]
    pub fn send(&mut self, method: &str, params: Value) -> Value {
        self.sent += 1;
        let mut message = json!({ "id": self.sent, "method": method, "params": params });
        if !self.session.is_null() {
            message["sessionId"] = self.session.clone();
        }
        write!(self.child.stdin.as_ref().expect("a pipe"), "{message}\0").expect("chromium is listening");
        loop {
            let mut message = self.messages.recv_timeout(PATIENCE).expect("chromium answers");
            if message["id"] == self.sent {
                return message["result"].take();
            }
            self.events.push(message);
        }
    }

    /// The value of a JavaScript expression, or null if it throws.
    pub fn eval(&mut self, expression: &str) -> Value {
        let params = json!({ "expression": expression, "returnByValue": true, "awaitPromise": true });
        self.send("Runtime.evaluate", params)["result"]["value"].take()
    }

    /// Waits for an expression to be neither null nor false, and gives its value.
    #[track_caller]
    pub fn wait_for(&mut self, expression: &str) -> Value {
        let mut value = Value::Null;
        let held = holds_within(PATIENCE, || {
            value = self.eval(expression);
            !matches!(value, Value::Null | Value::Bool(false))
        });
        assert!(held, "never true: {expression}\n{}\n{:?}", self.eval("document.body.innerText"), self.errors());
        value
    }

    /// Waits for an element that matches `selector` and has `text` in it.
    #[track_caller]
    pub fn see(&mut self, selector: &str, text: &str) {
        self.wait_for(&format!("{} !== undefined", find(selector, text)));
    }

    /// Presses the mouse on the middle of such an element, once nothing covers it.
    #[track_caller]
    pub fn click(&mut self, selector: &str, text: &str) {
        let middle = self.wait_for(&format!(
            "(found => {{ const box = found.getBoundingClientRect(), x = box.x + box.width / 2, y = box.y + box.height / 2
               return found.contains(document.elementFromPoint(x, y)) && {{ x, y }} }})({})",
            find(selector, text)
        ));
        for kind in ["mousePressed", "mouseReleased"] {
            let event = json!({ "type": kind, "x": middle["x"], "y": middle["y"], "button": "left", "clickCount": 1 });
            self.send("Input.dispatchMouseEvent", event);
        }
    }

    /// Presses each key in turn: a character, or a name such as `Enter`.
    pub fn press(&mut self, keys: &[&str]) {
        for &key in keys {
            let (text, code) = match key {
                "Enter" => ("\r", 13),
                "Escape" => ("", 27),
                _ => (if key.chars().count() == 1 { key } else { "" }, 0),
            };
            for kind in ["keyDown", "keyUp"] {
                let event = json!({ "type": kind, "key": key, "text": text, "windowsVirtualKeyCode": code });
                self.send("Input.dispatchKeyEvent", event);
            }
        }
    }

    /// Every address that the page has asked for, but for `data:` ones.
    pub fn requests(&self) -> Vec<String> {
        let urls = self.events_of("Network.requestWillBeSent").filter_map(|event| event["request"]["url"].as_str());
        urls.filter(|url| !url.starts_with("data:")).map(str::to_owned).collect()
    }

    /// Exceptions that nothing caught, and breaches of the page's security policy.
    pub fn errors(&self) -> Vec<String> {
        let breaches = self.events_of("Log.entryAdded").filter(|event| event["entry"]["source"] == "security");
        self.events_of("Runtime.exceptionThrown").chain(breaches).map(Value::to_string).collect()
    }

    fn events_of(&self, method: &str) -> impl Iterator<Item = &Value> {
        self.events.iter().filter(move |event| event["method"] == method).map(|event| &event["params"])
    }
}

/// Fails the test if the page met any of its [`errors`](Browser::errors).
impl Drop for Browser {
    fn drop(&mut self) {
        let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
        let _ = self.child.wait();
        assert!(thread::panicking() || self.errors().is_empty(), "the page had errors: {:#?}", self.errors());
    }
}

fn find(selector: &str, text: &str) -> String {
    format!(
        "[...document.querySelectorAll({})].find(found => found.textContent.includes({}))",
        json!(selector),
        json!(text)
    )
}
