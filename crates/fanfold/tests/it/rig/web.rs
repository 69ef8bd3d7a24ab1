//! `fanfold web`, and a browser on it.

use fanfold_testkit::{Browser, Running, wait_until};

use super::Rig;

/// The server, and the link that it printed.
pub fn serve(rig: &Rig) -> (Running, String) {
    let server = rig.spawn(&["web"]);
    wait_until(|| server.stdout().ends_with('\n'));
    let link = server.stdout().trim_end().to_owned();
    (server, link)
}

pub fn view(rig: &Rig) -> (Running, Browser) {
    let (server, link) = serve(rig);
    (server, Browser::open(rig, &link))
}
