//! Worktrees, from the script to the user's branches.

mod repositories;

use fanfold_testkit::{require, wait_until};
use serde_json::json;

use crate::rig::{
    Expect, Rig, assert_contains, column,
    repository::{branches, commit},
    title,
};

/// A repository with `a.txt` and `b.txt`, in which the script and `build/` are ignored.
fn rig(body: &str) -> Option<Rig> {
    let rig = (require("git") && require("bwrap")).then(|| Rig::in_repository(body))?;
    rig.write(".gitignore", "flow.js\nbuild/\n");
    rig.write("a.txt", "a\n");
    rig.write("b.txt", "b\n");
    rig.git(&["rm", "-q", "--cached", "flow.js"]);
    commit(&rig);
    Some(rig)
}

fn folders(rig: &Rig) -> usize {
    rig.fanfold_home()
        .join("trees")
        .read_dir()
        .unwrap()
        .map(|pool| pool.unwrap().path().read_dir().unwrap().count())
        .sum()
}

#[test]
fn fifty_agents_survive_a_kill_and_all_but_one_conflict_is_merged() {
    const FLOW: &str = "
        const trees = await parallel(Array.from({ length: 50 }, (_, n) => async () => {
          const tree = await fanfold.worktree({ name: `part ${n}` })
          const clash = n === 7 || n === 31 ? `&& echo ${n} > a.txt` : ''
          await agent(`part ${n}
Bash echo 'echo new ${n}' >> src/${n}.sh ${clash}
Bash mkdir -p build && sh src/${n}.sh > build/out && git commit -qam 'Part ${n}'`, { workspace: tree })
          return tree
        }))
        await fanfold.ask('Merge?')
        const merges = []
        for (const tree of trees) merges.push(await tree.merge())
        return merges.flatMap((merge, n) => merge.ok ? [] : [[n, merge.conflicts]])";
    let Some(rig) = rig(FLOW) else { return };
    rig.git(&["checkout", "-qb", "unpushed"]);
    (0..50).for_each(|n| drop(rig.write(format!("src/{n}.sh"), "echo old\n")));
    commit(&rig);
    let start = rig.git(&["rev-parse", "HEAD"]);

    // Four agents have made their edits, and have yet to commit them.
    let is_held = |request: &fanfold_testkit::Request| title(request).starts_with("part 2") && request.turn() == 2;
    let _gate = rig.hold(is_held);
    let running = rig.begin(&["--concurrency", "4"]);
    wait_until(|| rig.server.requests().iter().filter(|request| is_held(request)).count() == 4);
    running.kill();
    rig.heal();
    let before: Vec<_> = rig.sent().iter().map(|it| (title(it).to_owned(), it.turn())).collect();
    rig.resume(&[]).report(4);
    let repeated = rig.sent().iter().filter(|it| before.contains(&(title(it).to_owned(), it.turn()))).count();
    assert_eq!(repeated, 4, "only the requests in flight are sent again");
    assert_eq!(
        (rig.git(&["rev-parse", "HEAD"]), rig.git(&["status", "--porcelain", "--ignored"])),
        (start, "!! flow.js\n".into())
    );
    assert!(folders(&rig) < 20, "{} folders", folders(&rig));

    rig.run(&["answer", &rig.id(), "yes"]).expect_code(0);
    let report = rig.resume(&[]).report(0);
    assert_eq!(report["result"], json!([[31, ["a.txt"]]]));
    let unmerged: Vec<_> = report["branches"].as_array().unwrap().iter().filter(|it| it["merged"] == false).collect();
    let [unmerged] = unmerged[..] else { panic!("{unmerged:?}") };
    for n in 0..50 {
        let place = if n == 31 { unmerged["name"].as_str().unwrap() } else { "HEAD" };
        let text = rig.git(&["show", &format!("{place}:src/{n}.sh")]);
        assert_eq!(text, format!("echo old\necho new {n}\n"));
    }
    assert_eq!((rig.read("a.txt"), rig.git(&["status", "--porcelain"])), ("7\n".into(), String::new()));
    rig.git(&["fsck", "--strict"]);
}

#[test]
fn an_isolated_agent_leaves_its_work_on_a_branch_and_an_idle_one_leaves_nothing() {
    let flow = "await agent('idle\\nBash cat a.txt', { isolation: 'worktree' })
        return await agent('fix\\nEdit a.txt a A\\nBash rm b.txt; git init -q sub; echo n > sub/n; cat a.txt\\nReport', { agentType: 'apart', label: 'Fix it!' })";
    let Some(rig) = rig(flow) else { return };
    rig.write(".claude/agents/apart.md", "---\nname: apart\ndescription: Works apart\nisolation: worktree\n---\nWork.");
    rig.write("a.txt", "the user's\n");
    let branch = |rig: &Rig| format!("fanfold/{}/c2-fix-it", rig.id());
    let output = rig.launch(&[]);
    let report = output.says("uncommitted changes to a.txt").says(&branch(&rig)).report(0);
    assert!(report["result"].as_str().unwrap().starts_with("A\n"), "{report:#}");
    assert_eq!((branches(&rig), column(&report["branches"], "name")), (vec![branch(&rig)], vec![branch(&rig)]));
    assert_eq!(rig.git(&["diff", "--name-status", "main", &branch(&rig)]), "M\ta.txt\nD\tb.txt\nA\tsub/n\n");
    assert_eq!((rig.read("a.txt"), folders(&rig)), ("the user's\n".into(), 1));

    assert_eq!(rig.resume(&[]).report(0)["branches"], report["branches"]);
    assert_eq!(rig.asked(), [""; 0]);
}

#[test]
fn a_tree_is_the_same_in_whichever_folder_and_trees_build_on_each_other() {
    let flow = "const one = await fanfold.worktree(), sh = async (workspace, command) => (await fanfold.sh(command, { workspace })).stdout
        await sh(one, 'echo 1 > a.txt; git add a.txt; echo 2 > b.txt; echo 3 > c.txt')
        await one.close()
        const other = await fanfold.worktree()
        const clean = await sh(other, 'git status --short; cat a.txt; echo 4 > d.txt')
        const status = await sh(one, 'git status --short')
        const { files, patch } = await one.diff()
        const child = await fanfold.worktree({ from: one })
        await fanfold.write('c.txt', 'child', { workspace: child })
        const merges = [await child.merge({ into: other }), await other.merge({ message: 'Both' })]
        return [clean, status, files, patch.includes('+3'), await fanfold.read('c.txt', { workspace: other }), merges.map(it => it.files)]";
    let Some(rig) = rig(flow) else { return };
    let three = ["a.txt", "b.txt", "c.txt"];
    let merged = json!([three, ["a.txt", "b.txt", "c.txt", "d.txt"]]);
    assert_eq!(
        rig.launch(&[]).result(),
        json!(["a\n", "M  a.txt\n M b.txt\n?? c.txt\n", three, true, "child", merged])
    );
    assert_eq!((rig.git(&["log", "-1", "--format=%s"]), rig.read("c.txt")), ("Both\n".into(), "child".into()));

    let head = rig.git(&["rev-parse", "HEAD"]);
    let last =
        rig.events().iter().rfind(|it| it["type"] == "asked" && it["excerpt"] == "merge c4").unwrap()["call"].clone();
    assert_eq!(rig.resume(&["--redo", last.as_str().unwrap()]).result()[5], merged);
    assert_eq!(rig.git(&["rev-parse", "HEAD"]), head, "a merge happens once");
    assert_eq!(rig.launch(&["--dry-run"]).result()[2], json!(["file-1", "file-2"]));
}

#[test]
fn a_merge_waits_for_the_users_uncommitted_work_to_be_out_of_the_way() {
    let flow = "const workspace = await fanfold.worktree()
        await agent('w\\nBash echo tree > a.txt; mkdir -p build; echo tree > build/x; git add -f build/x; false', { workspace })
        return await workspace.merge()";
    let Some(rig) = rig(flow) else { return };
    ["a.txt", "b.txt", "build/x"].iter().for_each(|file| drop(rig.write(file, "mine")));
    assert_eq!(rig.launch(&[]).result()["conflicts"], json!(["a.txt", "build/x"]));
    assert_eq!([rig.read("a.txt"), rig.read("build/x")], ["mine"; 2]);

    rig.git(&["checkout", "a.txt"]);
    std::fs::remove_file(rig.workspace().join("build/x")).unwrap();
    assert_eq!(rig.resume(&[]).result()["ok"], true);
    assert_eq!((rig.read("a.txt"), rig.read("b.txt"), rig.asked().len()), ("tree\n".into(), "mine".into(), 0));
}

#[test]
fn an_agent_resolves_a_conflict_in_its_tree_from_a_run_in_a_subfolder() {
    let flow = "const trees = [await fanfold.worktree(), await fanfold.worktree()], [one, two] = trees
        await parallel(trees.flatMap((workspace, n) => ['c', `own${n}`].map(file => () => fanfold.write(file, `${n}\\n`, { workspace }))))
        const first = [(await one.merge()).ok, (await two.merge()).conflicts]
        await agent('mend\\nBash git commit -qam Mine; git merge main\\nWrite c both\\nBash git commit -qam Mended', { workspace: two })
        return [first, (await two.merge()).files]";
    let Some(rig) = rig(flow) else { return };
    rig.write("sub/c", "old\n");
    commit(&rig);
    let mut command = rig.command(&["run", "../flow.js", "--json"]);
    command.current_dir(rig.workspace().join("sub"));
    assert_eq!(rig.start(command).wait().result(), json!([[true, ["sub/c"]], ["sub/c", "sub/own1"]]));
    assert_eq!((rig.read("sub/c"), rig.git(&["status", "--short"])), ("both".into(), String::new()));
}

#[test]
fn work_in_one_tree_makes_nothing_stale_in_another() {
    let flow = "const [one, two] = [await fanfold.worktree(), await fanfold.worktree()]
        await agent('first\\nWrite a.txt 1', { workspace: one })
        await agent('apart\\nBash cat a.txt', { workspace: two })
        await agent('home\\nBash cat a.txt')
        return await agent('after\\nBash cat a.txt\\nReport', { workspace: one })";
    let Some(rig) = rig(flow) else { return };
    assert_eq!(rig.launch(&[]).result(), "1");
    rig.edit_flow("a.txt 1", "a.txt 2");
    assert_eq!(rig.resume(&[]).result(), "2");
    assert_eq!(rig.asked(), ["first", "first", "after", "after"]);
}

#[test]
fn a_folder_that_a_killed_run_left_goes_to_no_other_run_and_gc_saves_it() {
    let Some(rig) = rig("await agent('first\\nWrite a.txt kept', { isolation: 'worktree' })") else { return };
    let _gate = rig.hold(|request| title(request) == "first" && request.turn() == 2);
    let running = rig.begin(&[]);
    wait_until(|| rig.server.requests().len() == 2);
    let first = rig.id();
    rig.flow("return await agent('second\\nBash cat a.txt\\nReport', { isolation: 'worktree' })");
    assert_eq!(rig.launch(&[]).result(), "a");
    running.kill();
    assert_eq!((rig.launch(&[]).result(), folders(&rig)), (json!("a"), 2));

    rig.run(&["gc", "--older-than", "0"]).says("1 worktree folder").expect_code(0);
    rig.run(&["gc", &first]).says(&format!("fanfold/{first}/c1")).expect_code(0);
    assert_eq!(rig.git(&["show", &format!("fanfold/{first}/c1:a.txt")]), "kept");
}

#[test]
fn a_folder_gets_included_files_and_a_trusted_set_up_once_and_keeps_the_projects_rules() {
    let flow = "const look = () => agent('look\\nRead b.txt\\nBash cat build/env build/log; find . -name \"b.*\" -size +0; ls build\\nReport', { isolation: 'worktree' })
        return [await look(), await look()]";
    let Some(rig) = rig(flow) else { return };
    rig.write(".worktreeinclude", "\u{feff}build/env\r\n# a note\r\nloose.txt\r\n");
    rig.write("fanfold.toml", "worktree_setup = 'mkdir -p build && echo ran >> build/log'");
    rig.write(".claude/settings.json", json!({ "permissions": { "deny": ["Read(/b.txt)"] } }).to_string());
    ["build/env", "build/other", "loose.txt"].iter().for_each(|file| drop(rig.write(file, "copied\n")));
    rig.launch(&[]).says("fanfold trust").expect_code(2);
    rig.run(&["trust", "--yes"]).says("worktree_setup").expect_code(0);
    let report = rig.launch(&[]).report(0);
    assert_eq!(report["result"], json!(vec!["copied\nran\nenv\nlog"; 2]));
    assert_eq!((column(&report["denials"], "tool"), branches(&rig)), (vec!["Read".to_owned(); 2], vec![]));

    rig.write("fanfold.toml", "worktree_setup = 'cat build/log 2>/dev/null; echo no compiler; exit 3'");
    rig.run(&["trust", "--yes"]).expect_code(0);
    rig.sent();
    assert_contains(rig.launch(&[]).report(1)["error"].as_str().unwrap(), "exited with 3: no compiler");
    assert_eq!(rig.asked(), [""; 0]);
}

#[test]
fn a_call_that_cannot_have_its_tree_does_not_run() {
    let rig = Rig::new("return (await fanfold.attempt('w\\nWrite a.txt x', { isolation: 'worktree' })).message");
    assert_contains(rig.launch(&[]).report(3)["result"].as_str().unwrap(), "no git repository");
    assert_eq!(rig.asked(), [""; 0]);
}
