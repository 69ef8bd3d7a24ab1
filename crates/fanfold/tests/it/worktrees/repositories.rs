//! Repositories as people have them, and people who go on working in them.

use std::{fs, process::Command};

use fanfold_testkit::{require, wait_until};
use serde_json::{Value, json};

use super::rig;
use crate::rig::{
    Expect, Rig, assert_contains, column,
    repository::{branches, commit},
};

/// `sh` gives a command's output, and throws if it fails.
const PRELUDE: &str = "const tree = await fanfold.worktree(), sh = async (command, workspace) => {
      const { code, stdout, stderr } = await fanfold.sh(command, { workspace })
      if (code !== 0) throw new Error(stderr)
      return stdout
    };";

fn with_tree(body: &str) -> Option<Rig> {
    rig(&format!("{PRELUDE}\n{body}"))
}

fn shell(rig: &Rig, script: &str) -> Command {
    let mut command = rig.program("sh");
    command.args(["-ec", script]);
    command
}

#[test]
fn what_git_crypt_protects_is_plain_in_a_tree_and_encrypted_in_every_commit() {
    let flow = "const seen = await sh('cat old.key; echo secret >> old.key; git commit -qam Mine; echo secret > new.key', tree)
        await tree.close()
        return [seen, await sh('git status --short', tree), (await tree.merge()).ok]";
    let Some(rig) = with_tree(flow).filter(|_| require("git-crypt")) else { return };
    rig.git(&["crypt", "init"]);
    rig.write(".gitattributes", "*.key filter=git-crypt\n");
    rig.write("old.key", "first\n");
    commit(&rig);
    assert_eq!(rig.launch(&[]).result(), json!(["first\n", "?? new.key\n", true]));
    assert_eq!([rig.read("old.key"), rig.read("new.key")], ["first\nsecret\n", "secret\n"]);

    // Nor does it depend on agents being able to read the config that names the filter.
    rig.write(".claude/settings.json", json!({ "permissions": { "deny": ["Read(/.git/config)"] } }).to_string());
    rig.flow("return (await fanfold.sh('echo secret > home.key; git add home.key; git commit -qm Home')).code");
    assert_eq!(rig.launch(&[]).result(), 0);
    let search = "git cat-file --batch-all-objects --batch | grep -acx secret || true";
    assert_eq!(rig.start(shell(&rig, search)).wait().stdout, "0\n");
}

#[test]
fn large_files_reach_the_users_store_from_a_save_and_from_any_commit() {
    let flow = "await sh('seq 1000 > home.bin; git add home.bin; git commit -qm Home')
        const seen = await sh('cat a.bin; git merge -q main; seq 2000 > b.bin; git add b.bin; git commit -qm B; seq 3000 > a.bin', tree)
        return [seen, await sh('git diff --name-only', tree), (await tree.merge()).ok]";
    let Some(rig) = with_tree(flow).filter(|_| require("git-lfs")) else { return };
    rig.git(&["lfs", "install"]);
    rig.git(&["lfs", "track", "*.bin"]);
    rig.write("a.bin", "small\n");
    commit(&rig);
    assert_eq!(rig.launch(&[]).result(), json!(["small\n", "a.bin\n", true]));
    assert_eq!(["home.bin", "b.bin", "a.bin"].map(|file| rig.read(file).lines().count()), [1000, 2000, 3000]);
    rig.git(&["lfs", "fsck"]);
}

#[test]
fn a_filters_script_is_the_users_own_and_a_failing_one_saves_nothing() {
    let flow = "await sh('echo quiet > a.txt', tree)
        return await parallel([tree, undefined].map(workspace => async () => (await fanfold.sh('echo tac > up.sh', { workspace })).code))";
    let Some(rig) = with_tree(flow) else { return };
    rig.write("up.sh", "tr a-z A-Z\n");
    rig.write(".git/info/attributes", "a.txt filter=up\n");
    rig.git(&["config", "filter.up.clean", "sh up.sh"]);
    commit(&rig);
    assert_eq!(rig.launch(&[]).result(), json!([1, 1]));
    assert_eq!(rig.git(&["show", &format!("{}:a.txt", branches(&rig)[0])]), "QUIET\n");

    rig.write("up.sh", "grep -v quiet\n");
    assert_contains(rig.launch(&[]).report(1)["error"].as_str().unwrap(), "stays in its folder");
    assert_eq!(branches(&rig).len(), 1);
}

#[test]
fn a_merge_waits_while_the_user_is_on_another_line_of_work_or_in_a_merge() {
    let flow = "await sh('echo tree > a.txt', tree); await fanfold.ask('Merge?'); return await tree.merge()";
    let Some(rig) = with_tree(flow) else { return };
    // No branch can begin with `fanfold/` now.
    rig.git(&["checkout", "-qb", "fanfold"]);
    rig.write("unfinished.txt", "");
    commit(&rig);
    rig.launch(&[]).report(4);
    rig.run(&["answer", &rig.id(), "yes"]).expect_code(0);
    let refusal = || rig.resume(&[]).result()["message"].to_string();

    rig.git(&["checkout", "-q", "main"]);
    assert_contains(&refusal(), "has left the commit at which the run began");
    rig.git(&["merge", "--no-ff", "--no-commit", "fanfold"]);
    assert_contains(&refusal(), "in the middle of a merge");
    rig.write("b.txt", "resolved");
    commit(&rig);
    assert_eq!(rig.resume(&[]).result()["files"], json!(["a.txt"]));
}

#[test]
fn a_merge_names_an_untracked_file_where_it_needs_a_folder_and_the_reverse() {
    let flow = "await sh('echo 1 | tee a.txt d; mkdir e; echo 1 > e/f', tree); return (await tree.merge()).conflicts";
    let Some(rig) = with_tree(flow) else { return };
    ["d/mine", "e"].iter().for_each(|file| drop(rig.write(file, "mine")));
    assert_eq!(rig.launch(&[]).result(), json!(["d", "e/f"]));
    assert_eq!(rig.git(&["status", "--short"]), "?? d/\n?? e\n");
}

#[test]
fn a_merge_that_a_kill_interrupts_is_finished_and_reported_as_done() {
    let Some(rig) = with_tree("await sh('echo 1 | tee a.txt z', tree); return (await tree.merge()).files") else {
        return;
    };
    // Git writes `a.txt`, and then waits here.
    let gate = r#"touch "$GIT_DIR/waiting"; until test -e "$GIT_DIR/go"; do sleep 0.05; done; cat"#;
    rig.git(&["config", "filter.gate.smudge", gate]);
    rig.write(".git/info/attributes", "z filter=gate\n");
    let running = rig.begin(&[]);
    wait_until(|| rig.workspace().join(".git/waiting").exists());
    running.kill();
    let turn = fs::File::open(rig.workspace().join(".git")).unwrap();
    let is_held = turn.try_lock().is_err();
    drop(turn);
    rig.write(".git/go", "");
    assert!(is_held, "the next merge must wait for this one");
    assert_eq!(rig.resume(&[]).result(), json!(["a.txt", "z"]));
    assert_eq!(rig.git(&["status", "--short"]), "");
}

#[test]
fn files_written_in_place_of_a_submodule_are_kept_apart_and_reach_no_other_tree() {
    let flow =
        "await sh('echo 1 > lib/new', tree); await tree.close(); return await sh('ls lib', await fanfold.worktree())";
    let Some(rig) = with_tree(flow) else { return };
    rig.git(&["-c", "protocol.file.allow=always", "submodule", "add", "-q", rig.workspace().to_str().unwrap(), "lib"]);
    commit(&rig);
    let report = rig.launch(&[]).says("submodules are empty").report(0);
    assert_eq!((&report["result"], column(&report["branches"], "name")), (&json!(""), branches(&rig)));
    assert_eq!(rig.git(&["show", &format!("{}:lib/new", branches(&rig)[0])]), "1\n");
}

#[test]
fn unconfined_commits_are_kept_on_every_branch_even_if_git_packs_them() {
    let flow = "await sh('git checkout -qb other; echo 1 > a.txt; git commit -qam Other; git checkout -q -; git pack-refs --all', tree)
        await sh('echo 2 > b.txt; git commit -qam Own', tree)
        return (await tree.merge()).files";
    let Some(rig) = with_tree(flow) else { return };
    assert_eq!(rig.launch(&["--no-sandbox"]).result(), json!(["b.txt"]));
    let subjects = branches(&rig).into_iter().map(|name| rig.git(&["log", "-1", "--format=%s", &name]));
    assert_eq!(subjects.collect::<String>(), "Own\nOther\n");
}

#[test]
fn a_hook_blocks_in_a_tree() {
    let Some(rig) = rig("await agent('w\\nWrite forbidden x\\nBash touch forbidden', { isolation: 'worktree' })")
    else {
        return;
    };
    let hook = json!({ "matcher": "*", "hooks": [{ "type": "command", "command": "! grep -q forbidden || exit 2" }] });
    rig.write(rig.home().join(".claude/settings.json"), json!({ "hooks": { "PreToolUse": [hook] } }).to_string());
    assert_eq!(column(&rig.launch(&[]).report(0)["denials"], "tool"), ["Write", "Bash"]);
    assert_eq!(branches(&rig), [""; 0]);
}

/// Each command's tree gives its folder up, and another tree then uses it.
#[test]
fn any_commands_leave_the_same_files_and_status_in_a_tree_as_in_a_plain_clone() {
    const NAMES: [&str; 7] = ["a.txt", "b.txt", "a.txt/in", "d/e", "d", "./-x y", "é*[.txt"];
    const LOOK: &str = "git status --short --untracked-files; find . -name .git -prune -o ! -type d -printf '%p %y %l\\n' \
                        | sort; grep -r --exclude-dir=.git . | sort";
    let flow = "for (const command of args.commands) {
          await sh(command, tree)
          await tree.close()
          const other = await fanfold.worktree()
          await sh('rm a.txt; mkdir d; touch d/other', other)
          await other.close()
        }
        return await sh(args.look, tree)";
    let Some(rig) = with_tree(flow) else { return };
    for seed in 0..3 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut change = |_| {
            let (name, text) = (NAMES[random.usize(..NAMES.len())], random.u8(..));
            let place = format!("rm -rf '{name}'; p=$(dirname '{name}'); test -d $p || {{ rm -f $p; mkdir $p; }}");
            match random.u8(..7) {
                0 | 1 => format!("{place}; echo {text} > '{name}'"),
                2 => format!("{place}; echo {text} > '{name}'; chmod +x '{name}'"),
                3 => format!("{place}; ln -s to-{text} '{name}'"),
                4 => format!("rm -rf '{name}'"),
                5 => "git add --all".into(),
                _ => "git -c user.name=A -c user.email=a@example.invalid commit -qa --allow-empty -m Some".into(),
            }
        };
        let commands: Vec<_> =
            (0..3).map(|_| (0..5).map(&mut change).collect::<Vec<_>>().join("; ") + "; true").collect();
        let plain = format!("git clone -q . ../{seed}; cd ../{seed}; set +e; {}; {LOOK}", commands.join("; "));
        let expected = Value::from(rig.start(shell(&rig, &plain)).wait().stdout);
        let args = json!({ "commands": commands, "look": LOOK }).to_string();
        assert_eq!(rig.launch(&["--args", &args]).result(), expected, "{commands:#?}");
    }
}
