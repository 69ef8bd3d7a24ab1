use std::{fs, path::Path, thread};

use fanfold_core::ScriptError;
use fanfold_project::load_script;
use fanfold_script::MAX_SCRIPT_BYTES;

use crate::{SECRET, Tree, as_saved};

const BROKEN: &str = "// A note.\nexport const meta = { name: 'x', description: 'x' }\nlet = = 1";

fn workflow(name: &str) -> String {
    format!("export const meta = {{ name: '{name}', description: 'Does it', whenToUse: 'Often' }}\nreturn 1\n")
}

fn failure<T>(result: Result<T, ScriptError>) -> ScriptError {
    result.err().expect("an error")
}

fn saved_in(project: &fanfold_project::Project) -> Vec<fanfold_project::SavedWorkflow> {
    project
        .workflows()
        .into_iter()
        .filter(|workflow| !workflow.shown_as.starts_with(fanfold_project::BUNDLED))
        .collect()
}

#[test]
fn the_nearest_wins() {
    let tree = Tree::new();
    let order =
        ["repo/app/.fanfold", "repo/app/.claude", "repo/.fanfold", "repo/.claude", "home/.fanfold", "home/.claude"];
    let paths = order.map(|folder| format!("{folder}/workflows/audit.js"));
    paths.iter().for_each(|path| tree.write(path, workflow("audit")));
    for path in paths.map(|path| tree.path(&path)) {
        assert_eq!(tree.project().find_workflow("audit").unwrap().0, path);
        assert_eq!(saved_in(&tree.project()).iter().map(|saved| &saved.path).collect::<Vec<_>>(), [&path]);
        fs::remove_file(path).unwrap();
    }
}

#[test]
fn the_name_in_meta_comes_before_a_files_name() {
    let tree = Tree::new();
    tree.write("repo/.claude/workflows/audit.js", workflow("deep-audit"));
    tree.write("repo/.claude/workflows/review copy.js", workflow("review"));
    tree.write("repo/.claude/workflows/review.js", workflow("review"));
    tree.write("home/.claude/workflows/other.js", workflow("audit"));
    let project = tree.project();
    let file = |name| project.find_workflow(name).unwrap().0.file_name().unwrap().to_owned();
    assert_eq!(
        ["audit", "deep-audit", "audit.js", "other", "review", "review copy"].map(file),
        ["other.js", "audit.js", "audit.js", "other.js", "review.js", "review copy.js"]
    );
    let names: Vec<_> = saved_in(&project).into_iter().map(|saved| saved.name).collect();
    assert_eq!(names, ["audit", "deep-audit", "review", "review copy"]);
}

#[test]
fn a_broken_file_shows_its_own_error_and_harms_no_other() {
    let tree = Tree::new();
    tree.write("repo/.claude/workflows/audit.js", BROKEN);
    tree.write("repo/.claude/workflows/review.js", workflow("review"));
    tree.write("repo/.claude/workflows/._review.js", b"\0\x05\x16\x07");
    tree.pipe("repo/.claude/workflows/stuck.js");
    tree.write("home/.claude/workflows/audit.js", workflow("audit"));
    let project = tree.project();

    let location = failure(project.find_workflow("audit")).location.unwrap();
    assert_eq!((&*location.file, location.line), (".claude/workflows/audit.js", 3));
    let saved = saved_in(&project);
    let listed: Vec<_> = saved.iter().map(|saved| (&*saved.name, saved.error.is_some())).collect();
    assert_eq!(listed, [("audit", true), ("review", false), ("stuck", true)]);
    assert_eq!((&*saved[1].description, saved[1].when_to_use.as_deref()), ("Does it", Some("Often")));

    let unknown = failure(project.find_workflow("reveiw"));
    assert_eq!(unknown.message, "no saved workflow is named `reveiw`");
    assert_eq!(
        unknown.hint.unwrap(),
        "did you mean `review`? `fanfold list` describes each workflow\nsaved: review\n\
         bundled: audit, deep-research, eval, explore, migrate, mine-rules, rank, review, root-cause, rules, ship, \
         sweep, triage, verify-claims\n\
         these did not load: .claude/workflows/audit.js, .claude/workflows/stuck.js"
    );
}

#[test]
fn a_script_path_starts_from_the_root_and_is_read_afresh() {
    let tree = Tree::new();
    let project = tree.project();
    assert_eq!(failure(project.workflow_at("flows/a.js")).message, "flows/a.js does not exist");
    tree.write("repo/flows/a.js", BROKEN);
    assert_eq!(failure(project.workflow_at("flows/a.js")).location.unwrap().line, 3);
    tree.write("repo/flows/a.js", workflow("a"));
    assert_eq!(project.workflow_at("./flows/a.js").unwrap().0, tree.path("repo/flows/a.js"));
}

#[test]
fn errors_never_quote_a_file_that_is_not_a_workflow() {
    let tree = Tree::new();
    tree.write("home/log.txt", format!("{SECRET} export const meta"));
    tree.link("repo/.claude/workflows/key.js", "home/.ssh/id_rsa");
    let project = tree.project();
    let attempts =
        [project.workflow_at("~/.ssh/id_rsa"), project.workflow_at("~/log.txt"), project.find_workflow("key")];
    for error in attempts.map(failure) {
        assert!(error.message.ends_with("is not a workflow") && !format!("{error:?}").contains(SECRET), "{error:?}");
    }
}

#[test]
fn what_is_no_script_gets_a_plain_error() {
    let tree = Tree::new();
    fs::File::create(tree.path("huge.js")).unwrap().set_len(MAX_SCRIPT_BYTES as u64 + 1).unwrap();
    tree.write("latin.js", b"// caf\xE9");
    let message = |path: &Path| failure(load_script(path, "it")).message;
    assert_eq!(message(&tree.path("gone.js")), "it does not exist");
    assert_eq!(message(&tree.path("repo")), "it is a folder, not a file");
    assert_eq!(message(&tree.path("huge.js")), "it is larger than the limit of 4 MiB");
    assert_eq!(message(Path::new("/dev/zero")), "it is larger than the limit of 4 MiB");
    assert_eq!(message(&tree.path("latin.js")), "it is not UTF-8 or UTF-16 text; save it as UTF-8");
}

#[test]
fn a_script_loads_from_a_pipe_however_it_was_saved() {
    let tree = Tree::new();
    tree.pipe("pipe");
    for saved in as_saved(&workflow("café")) {
        thread::scope(|scope| {
            scope.spawn(|| tree.write("pipe", saved));
            assert_eq!(load_script(&tree.path("pipe"), "pipe").unwrap().meta.name, "café");
        });
    }
}
