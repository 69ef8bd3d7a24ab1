//! A folder's round trip through snapshots.

use std::{
    collections::BTreeMap,
    fs,
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
};

use fanfold_workspace::{Bundle, Depot, Landing, Replica, Sender, Walk, top_folder};

use crate::Tree;

/// A workspace, and another machine.
struct Pair {
    home: Tree,
    sender: Sender,
    depot: Depot,
    replica: Replica,
    _scratch: Tree,
}

impl Pair {
    fn new(home: Tree) -> Self {
        let scratch = Tree::new();
        let [near, depot] = ["near", "far"].map(|name| Depot::open(&scratch.at(name)).unwrap());
        let replica = Replica::create(&depot, &scratch.at("replica")).unwrap();
        Self { home, sender: Sender::new(near, &scratch.at("notes")), depot, replica, _scratch: scratch }
    }

    /// Gives the bytes that it took.
    fn send(&mut self) -> usize {
        let (chain, bundle) = self.sender.pack(&self.home.root, &|_| true).unwrap();
        bundle.iter().for_each(|bundle| self.depot.receive(bundle).unwrap());
        self.replica.set(chain.last().unwrap(), chain.last().unwrap()).unwrap();
        bundle.map_or(0, |bundle| bundle.bytes.len())
    }

    fn land(&mut self, bundle: &Bundle) -> Landing {
        self.sender.land(&self.home.root, bundle, &mut |_| true).unwrap()
    }

    fn git_there(&self, arguments: &str) -> String {
        self.home.git(&format!("-C {} {arguments}", self.replica.top().display()))
    }
}

fn contents(top: &Path) -> BTreeMap<PathBuf, (Vec<u8>, bool, bool)> {
    let describe = |path: &Path| match path.read_link() {
        Ok(target) => (target.into_os_string().into_encoded_bytes(), true, false),
        Err(_) => (fs::read(path).unwrap(), false, path.metadata().unwrap().permissions().mode() & 0o100 != 0),
    };
    let found = Walk::new(top, |_, _| true).unwrap();
    found.map(|found| (found.path.strip_prefix(top).unwrap().into(), describe(&found.path))).collect()
}

/// Few names, so that files, links and folders often take each other's places.
fn scramble(top: &Path, random: &mut fastrand::Rng) {
    for _ in 0..4 {
        let names: Vec<_> = (0..random.usize(1..3)).map(|_| ["a", "ü b", "-c\n"][random.usize(..3)]).collect();
        let path = top.join(names.join("/"));
        drop((fs::remove_file(top.join(names[0])), fs::remove_dir_all(&path), fs::remove_file(&path)));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        match random.u8(..5) {
            0 => {}
            1 => symlink("../elsewhere", &path).unwrap(),
            kind => {
                fs::write(&path, [&b"\xEF\xBB\xBFone\r\ntwo\n"[..], &[random.u8(..3), 0xFF]].concat()).unwrap();
                fs::set_permissions(&path, PermissionsExt::from_mode(if kind == 2 { 0o755 } else { 0o644 })).unwrap();
            }
        }
    }
}

#[test]
fn any_change_arrives_exactly_in_either_direction_and_landing_it_again_does_nothing() {
    let (mut pair, mut random) = (Pair::new(Tree::new()), fastrand::Rng::with_seed(9));
    pair.home.write(".gitattributes", "* text eol=lf\n");
    for round in 0..40 {
        scramble(&pair.home.root, &mut random);
        pair.send();
        assert_eq!(contents(pair.replica.top()), contents(&pair.home.root), "round {round}");
        scramble(pair.replica.top(), &mut random);
        let Some(bundle) = pair.replica.take_changes([]).unwrap() else { continue };
        for _ in 0..2 {
            assert_eq!(pair.land(&bundle), Landing::Landed, "round {round}");
            assert_eq!(contents(&pair.home.root), contents(pair.replica.top()), "round {round}");
        }
    }
}

#[test]
fn what_has_been_sent_is_not_sent_again_and_ignored_files_stay_where_they_are() {
    let mut pair = Pair::new(Tree::new());
    pair.home.write("large", &(0..50_000).map(|_| fastrand::alphanumeric()).collect::<String>());
    pair.home.write(".gitignore", "target\n");
    assert!(pair.send() > 30_000);
    assert_eq!(pair.send(), 0);
    fs::write(pair.replica.top().join("target"), "built").unwrap();
    assert!(pair.replica.take_changes([]).unwrap().is_none());
    pair.home.write("small", "x");
    assert!(pair.send() < 1_000);
    assert!(pair.replica.top().join("target").exists());
}

#[test]
fn a_shallow_clone_arrives_with_its_branches_its_nested_repositories_and_the_ignored_files_that_it_tracks() {
    let (origin, home) = (Tree::new(), Tree::new());
    origin.git("init --initial-branch=main");
    origin.write(".gitignore", "*.lock\nout\n");
    origin.write("sub/kept.lock", "tracked");
    origin.git("add --force .");
    for message in ["first", "second"] {
        origin.git(&format!("commit --allow-empty --message={message}"));
    }
    home.git(&format!("clone --depth=1 file://{} .", origin.root.display()));
    home.git("tag --annotate --message=one v1");
    home.git("init nested");
    home.write("nested/file", "inside");
    home.write("out/file", "ignored");
    assert_eq!([top_folder(&home.at("sub")), top_folder(&home.at("out"))], [home.root.clone(), home.at("out")]);

    let mut pair = Pair::new(home);
    for round in ["one", "two"] {
        pair.home.write("new", round);
        pair.send();
        assert_eq!(pair.sender.lack(), None);
        assert_eq!(
            pair.git_there("log --format=%s%d"),
            "second (grafted, HEAD -> main, tag: v1, origin/main, origin/HEAD)"
        );
        assert_eq!(pair.git_there("status --short --untracked-files"), "?? nested/file\n?? new");
    }
}

#[test]
fn nothing_lands_through_a_link_that_has_appeared_meanwhile() {
    let (mut pair, outside) = (Pair::new(Tree::new()), Tree::new());
    pair.home.write("other", "old");
    pair.send();
    fs::create_dir(pair.replica.top().join("folder")).unwrap();
    for name in ["folder/file", "other"] {
        fs::write(pair.replica.top().join(name), "new").unwrap();
    }
    symlink(&outside.root, pair.home.at("folder")).unwrap();
    let bundle = pair.replica.take_changes([]).unwrap().unwrap();
    assert_eq!(pair.land(&bundle), Landing::Conflict(vec!["folder/file".into()]));
    assert!(contents(&outside.root).is_empty() && fs::read(pair.home.at("other")).unwrap() == b"old");
}
