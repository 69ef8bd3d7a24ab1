use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
};

use fanfold_workspace::{Tracker, Walk, fingerprint};

use crate::Tree;

#[test]
fn a_fingerprint_follows_content_and_nothing_else() {
    let tree = Tree::new();
    tree.write(".gitignore", "out\n");
    tree.write("a/file", "one");
    let take = || fingerprint(&tree.root, &[tree.at("state")]);
    let first = take();
    for aside in ["out/x", "state/x", ".git/x"] {
        tree.write(aside, "x");
    }
    assert_eq!(take(), first);
    tree.write("a/file", "two");
    assert_ne!(take(), first);
    tree.write("a/file", "one");
    assert_eq!(take(), first);
    fs::rename(tree.at("a"), tree.at("b")).unwrap();
    assert_ne!(take(), first);
}

#[test]
fn many_changes_collapse_to_folders_and_then_to_anywhere() {
    let tree = Tree::new();
    let tracker = Tracker::new(tree.root.clone(), vec![tree.at("state")], &[]);
    let before = tracker.snapshot();
    (0..300).for_each(|n| tree.write(&format!("src/gen/{n}"), ""));
    ["top", "state/x", ".git/x"].iter().for_each(|path| tree.write(path, ""));
    assert_eq!(tracker.snapshot().changes_since(&before), ["src/gen".into(), "top".into()].into());
    (0..300).for_each(|n| tree.write(&n.to_string(), ""));
    assert_eq!(tracker.snapshot().changes_since(&before), [String::new()].into());
}

#[test]
fn a_tree_that_cannot_be_scanned_may_have_changed_anywhere() {
    let tree = Tree::new();
    tree.write(&("d/".repeat(120) + "file"), "");
    let tracker = Tracker::new(tree.root.clone(), Vec::new(), &[]);
    let before = tracker.snapshot();
    assert_eq!(tracker.snapshot().changes_since(&before), [String::new()].into());
}

/// With the ballast, the tree is large enough to be watched, and scans reuse what the kernel says has not changed.
#[test]
fn random_changes_are_measured_exactly() {
    for ballast in [0, 1_100] {
        let (tree, mut random) = (Tree::new(), fastrand::Rng::with_seed(ballast));
        (0..ballast).for_each(|n| tree.write(&format!("ballast/{n}"), ""));
        let tracker = Tracker::new(tree.root.clone(), Vec::new(), &[]);
        let contents = || -> BTreeMap<String, String> {
            let files = Walk::new(&tree.root, |path, _| !path.ends_with("ballast")).unwrap();
            let name = |path: &std::path::Path| path.strip_prefix(&tree.root).unwrap().to_str().unwrap().to_owned();
            files.map(|found| (name(&found.path), fs::read_to_string(&found.path).unwrap())).collect()
        };
        for round in 0..400 {
            let (before, old) = (tracker.snapshot(), contents());
            let mut folder =
                || (0..random.usize(1..3)).map(|_| ["a", "b", "c"][random.usize(..3)]).collect::<Vec<_>>().join("/");
            let (one, other) = (folder(), folder());
            let file = format!("{one}/{}", ["x", "y.log"][random.usize(..2)]);
            match random.usize(..8) {
                0 => drop(fs::remove_file(tree.at(&file))),
                1 => drop(fs::remove_dir_all(tree.at(&one))),
                2 if !one.starts_with(&other) => {
                    let _ = fs::remove_dir_all(tree.at(&other));
                    let _ = fs::rename(tree.at(&one), tree.at(&other));
                }
                3 => {
                    tree.write(&format!("{one}/.gitignore"), &format!("#{round}\n{}", ["", "*.log"][random.usize(..2)]))
                }
                _ => tree.write(&file, &format!("{round:03}")),
            }
            let new = contents();
            let changed = old.keys().chain(new.keys()).filter(|path| old.get(*path) != new.get(*path));
            assert_eq!(tracker.snapshot().changes_since(&before), changed.cloned().collect::<BTreeSet<_>>(), "{round}");
        }
    }
}
