//! Logins, TLS, and servers that will not do.

use std::process::Command;

use fanfold_testkit::{Nats, Sealed, require};

use super::Team;
use crate::rig::{BINARY, Expect};

const ASK: &str = "return await agent('work')";

#[test]
fn a_password_in_the_url_is_used_and_kept_nowhere() {
    let config = "authorization { user: ann, password: 'made/up-pw' }";
    let Some(team) = Team::on(ASK, || vec![Nats::with_config(config)]) else { return };
    team.launch(&[]).expect_code(4).says("NATS_PASSWORD");

    let machine = team.machine().with_env("NATS_USER", "ann").with_env("NATS_PASSWORD", "made/up-pw");
    let (gate, _worker) = (team.hold(|_| true), team.hire_on(machine, &[]));
    let url = team.url().replace("//", "//ann:made%2Fup-pw@");
    let launched = team.run(&["resume", "--nats", &url, "--detach"]).expect_code(0);
    team.server.wait_for_request(1);
    assert!(team.nats[0].stores("work") && !team.nats[0].stores("up-pw") && !team.nats[0].stores(team.server.key()));
    gate.open();
    assert_eq!(team.run(&["show", "--wait", "--json"]).result(), "work");

    let found = Command::new("grep").args(["-rl", "up-pw"]).arg(team.fanfold_home()).output().unwrap();
    assert!(found.stdout.is_empty() && !launched.stderr.contains("up-pw"), "{found:?} {launched}");
}

#[test]
fn an_nkey_logs_in_and_its_file_is_kept_from_commands() {
    // Made for this test.
    const SEED: &str = "SUAMWWUXF7GB56Y6HRBZ2NAQNFIWWZL5OUYFRFU4SNWKIM7VP7A4TXINVE";
    let config = "authorization { users: [{ nkey: UD2M4NQBKN5SD3H6QLNQLQPIJE2VJDCF3UVJB7WJHHISQ4UJWLRWZGN5 }] }";
    let Some(team) = Team::on("", || vec![Nats::with_config(config)]) else { return };
    let (own, workers) = (team.write("login.nk", SEED), team.write(team.root().join("worker.nk"), SEED));
    team.flow(&format!("return (await fanfold.sh('cat login.nk {}')).stdout", workers.display()));
    let (_worker, url) = (team.hire_on(team.machine().with_env("NATS_NKEY", workers), &[]), team.url());
    assert_eq!(team.rig.adjusted(|it| it.with_env("NATS_NKEY", own)).launch(&["--nats", &url]).result(), "");
}

#[test]
fn both_sides_can_use_tls_with_certificates_of_their_own() {
    let pki = Sealed::new(BINARY);
    if !require("openssl") {
        return;
    }
    let issue = |name: &str, more: &str| {
        let line = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 1 -subj /CN={name} \
             -keyout {name}.key -out {name}.pem {more}"
        );
        let mut openssl = pki.program("openssl");
        openssl.args(line.split_whitespace());
        pki.start(openssl).wait().expect_code(0);
    };
    issue("ca", "");
    issue("own", "-CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE");
    let [ca, certificate, key] = ["ca.pem", "own.pem", "own.key"].map(|name| pki.workspace().join(name));
    let config = format!("tls {{ cert_file: {certificate:?}, key_file: {key:?}, ca_file: {ca:?}, verify: true }}");
    let Some(team) = Team::on(ASK, || vec![Nats::with_config(&config)]) else { return };
    team.launch(&[]).expect_code(4).says("NATS_CA");

    let equip = |it: Sealed| it.with_env("NATS_CA", &ca).with_env("NATS_CERT", &certificate).with_env("NATS_KEY", &key);
    let _worker = team.hire_on(equip(team.machine()), &[]);
    assert_eq!(team.rig.adjusted(equip).resume(&[]).result(), "work");
}

#[test]
fn a_server_that_is_down_pauses_a_run_and_stops_a_worker() {
    let Some(mut team) = Team::new(ASK) else { return };
    team.nats[0].kill();
    team.launch(&[]).expect_code(4).says("cannot connect to").says("nats-server is running");
    team.machine().run(&["worker", "--nats", &team.url()]).expect_code(1).says("cannot connect to");
}

#[test]
fn an_endless_login_file_is_refused() {
    for name in ["NATS_CREDS", "NATS_CA"] {
        let Some(team) = Team::new("") else { return };
        let output = team.machine().with_env(name, "/dev/zero").run(&["worker", "--nats", &team.url()]);
        output.expect_code(1).says(&format!("{name} names /dev/zero: it is over 1 MiB"));
    }
}

#[test]
fn a_credentials_file_logs_in_even_as_windows_saves_it() {
    let Some(team) = Team::on(ASK, || vec![Nats::with_config(include_str!("operator.conf"))]) else { return };
    team.launch(&[]).expect_code(4).says("NATS_CREDS");
    let plain = include_str!("made-up.creds");
    let own = team.write(team.home().join("own.creds"), plain);
    let workers = team.write(team.root().join("worker.creds"), format!("\u{feff}{}", plain.replace('\n', "\r\n")));
    let _worker = team.hire_on(team.machine().with_env("NATS_CREDS", workers), &[]);
    assert_eq!(team.rig.adjusted(|it| it.with_env("NATS_CREDS", own)).resume(&[]).result(), "work");
}
