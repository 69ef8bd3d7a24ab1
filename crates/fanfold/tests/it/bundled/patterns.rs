//! The patterns that the workflows are made of, through a real journal.

use std::collections::HashSet;

use fanfold_testkit::{Request, Response};
use serde_json::json;

use crate::rig::{Expect, Rig, rejection};

/// Each with words from the prompts of the agents that die.
const PATTERNS: [(&str, &str); 11] = [
    ("classify(['ant', 'bee'], { labels: { x: 'X' }, act: { x: item => agent(item) } })", "<item>\nbee"),
    ("fanOut(['ant', 'bee', 'cod'], { brief: 'Do', merge: 'Join' })", "<item>\nbee"),
    ("merge(['ant', 'bee', 'cod', 'doe'], { brief: 'Join', groupSize: 2 })", "<part>\nbee"),
    ("verify(['ant', 'bee'], { rubric: 'True', refuters: ['One', 'Two'] })", "<claim>\nbee"),
    ("settle(['ant', 'bee'], { rubric: 'True', groupSize: 1 })", ">\nbee"),
    ("generate({ brief: 'Name it', rubric: 'Short', angles: ['ant', 'bee'] })", "angle: bee"),
    ("tournament(['ant', 'bee', 'cod', 'doe'], { brief: 'Best', top: Infinity })", ">\nbee"),
    ("untilDone({ brief: 'Find', angles: ['ant', 'bee'] })", "bee\n\nThis is round 1"),
    ("waves(['ant', 'bee'].map(name => ({ name, prompt: name, files: ['same'] })))", "name: bee"),
    ("retry('Task', { tries: 2, check: answer => answer !== 'ok' && 'No' })", "Task"),
    ("tally(['ant', 'bee'], item => agent(item))", "bee"),
];

#[test]
fn a_resume_makes_good_each_patterns_losses_and_pays_for_nothing_twice() {
    for (pattern, dying) in PATTERNS {
        let dies = move |request: &Request| request.prompt().contains(dying);
        let rig = Rig::new(&format!("return patterns.{pattern}"));
        rig.model(move |request| if dies(request) { rejection() } else { Response::dry(request) });
        assert_ne!(rig.launch(&[]).report(3)["result"]["dropped"], json!([]), "{pattern}");
        let paid: HashSet<_> = rig.sent().iter().filter(|it| !dies(it)).map(|it| it.prompt().to_owned()).collect();

        rig.model(Response::dry);
        let mended = rig.resume(&[]).result();
        assert_eq!(mended["dropped"], json!([]), "{pattern}");
        let sent = rig.sent();
        assert!(!sent.is_empty() && sent.iter().all(|request| !paid.contains(request.prompt())), "{pattern}");
        assert_eq!((rig.resume(&[]).result(), rig.sent().len()), (mended, 0), "{pattern}");
    }
}

#[test]
fn a_failure_that_a_retry_makes_good_is_no_loss() {
    let rig = Rig::new("return (await patterns.retry('Task', { tries: 2, escalate: 'opus' })).value");
    rig.when(|request| request.prompt() == "Task", rejection());
    assert_eq!((rig.launch(&[]).result(), rig.resume(&[]).result()), (json!("Task"), json!("Task")));
    assert!(rig.sent().is_empty());
}

#[test]
fn a_lost_agent_can_be_tolerated_and_work_past_a_cap_cannot() {
    let rig = Rig::new("return (await patterns.tally(['a', 'b', 'c'], item => agent(item), args)).summary");
    rig.reject("b");
    assert_eq!(rig.launch(&["--tolerate", "5"]).result(), "2 succeeded, 1 failed, 0 never ran");
    rig.launch(&["--tolerate", "5", "--arg", "max=1"]).expect_code(3);
}
