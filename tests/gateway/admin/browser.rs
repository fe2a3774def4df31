//! Headless Chromium, driven through ChromeDriver.

use std::net::TcpStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use serde_json::json;

use super::*;

pub(super) const TAB: &str = "\u{e004}";
pub(super) const ENTER: &str = "\u{e007}";

pub(super) struct Browser {
    driver: Child,
    port: u16,
    session: String,
    profile: Folder,
}

impl Browser {
    pub(super) fn open(url: &str) -> Self {
        let (port, profile) = (free_port(), Folder::with(""));
        let mut command = Command::new("chromedriver");
        command
            .arg(format!("--port={port}"))
            .env("TMPDIR", profile.path(""))
            .stdout(Stdio::null())
            .process_group(0);
        let mut browser = Self {
            driver: command.spawn().expect("chromedriver"),
            port,
            session: "/session".into(),
            profile,
        };
        eventually("the driver listens", PATIENCE, || TcpStream::connect(("127.0.0.1", port)).is_ok());
        let arguments = [
            "--headless",
            "--no-sandbox",
            "--disable-dev-shm-usage",
            "--disable-gpu",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            &format!("--user-data-dir={}", browser.profile.path("profile").display()),
        ];
        let wishes =
            json!({"goog:chromeOptions": {"args": arguments}, "goog:loggingPrefs": {"browser": "ALL"}});
        let session = browser.order("", json!({"capabilities": {"alwaysMatch": wishes}}));
        browser.session = format!("/session/{}", session["sessionId"].as_str().unwrap());
        browser.visit(url);
        browser
    }

    fn order(&self, path: &str, body: Value) -> Value {
        let call = Call::new(self.port, "POST", &format!("{}{path}", self.session));
        let reply = call.body("application/json", &body.to_string()).send();
        assert_eq!(reply.status, 200, "{}", reply.body);
        reply.json()["value"].take()
    }

    pub(super) fn visit(&self, url: &str) {
        self.order("/url", json!({"url": url}));
    }

    pub(super) fn evaluate(&self, expression: &str) -> Value {
        self.order("/execute/sync", json!({"script": format!("return {expression}"), "args": []}))
    }

    #[track_caller]
    pub(super) fn await_text(&self, text: &str) {
        eventually(text, PATIENCE, || {
            self.evaluate("document.body.innerText").as_str().unwrap().contains(text)
        });
    }

    pub(super) fn press(&self, keys: &str) {
        let strokes =
            keys.chars().flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key})));
        self.order(
            "/actions",
            json!({"actions": [{"type": "key", "id": "keys", "actions": Value::from_iter(strokes)}]}),
        );
    }

    /// Reaches a button with Tab, and presses it with Enter.
    #[track_caller]
    pub(super) fn choose(&self, label: &str) {
        eventually(label, PATIENCE, || {
            self.press(TAB);
            self.evaluate("document.activeElement.innerText") == label
        });
        self.press(ENTER);
    }

    /// Clicks, this many times in a row, the first visible button with this label.
    #[track_caller]
    pub(super) fn click(&self, label: &str, times: usize) {
        let find = format!(
            "[...(document.querySelector('dialog[open]') ?? document).querySelectorAll('button')]\
             .find((it) => it.innerText === {label:?} && it.checkVisibility() && it.ariaDisabled !== 'true')"
        );
        eventually(label, PATIENCE, || !self.evaluate(&format!("{find} ?? null")).is_null());
        let button =
            self.evaluate(&format!("((it) => (it.scrollIntoView({{block: 'center'}}), it))({find})"));
        let presses = (0..times)
            .flat_map(|_| ["pointerDown", "pointerUp"].map(|kind| json!({"type": kind, "button": 0})));
        let [to, away] = [button, json!("viewport")]
            .map(|origin| json!({"type": "pointerMove", "origin": origin, "x": 0, "y": 0}));
        let actions = Value::from_iter([to].into_iter().chain(presses).chain([away]));
        self.order("/actions", json!({"actions": [{"type": "pointer", "id": "mouse", "actions": actions}]}));
    }

    pub(super) fn fill(&self, selector: &str, text: &str) {
        let field = format!("document.querySelector({selector:?})");
        eventually(selector, PATIENCE, || {
            self.evaluate(&format!("!!{field} && ({field}.value = {text:?}, {field}.value === {text:?})"))
                == true
        });
        self.evaluate(&format!(
            "['input', 'change'].map((name) => {field}.dispatchEvent(new Event(name, {{bubbles: true}})))"
        ));
    }

    /// The text of the first file that is downloaded while `act` runs.
    pub(super) fn download(&self, act: impl FnOnce()) -> String {
        let folder = self.profile.path("downloads");
        self.devtools("Browser.setDownloadBehavior", json!({"behavior": "allow", "downloadPath": folder}));
        act();
        let file = || {
            std::fs::read_dir(&folder)
                .ok()?
                .flatten()
                .map(|it| it.path())
                .find(|path| path.extension().is_some_and(|it| it == "csv"))
        };
        eventually("a file arrives", PATIENCE, || file().is_some());
        std::fs::read_to_string(file().unwrap()).unwrap()
    }

    pub(super) fn resize(&self, width: u32, height: u32) {
        let screen = json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.devtools("Emulation.setDeviceMetricsOverride", screen);
    }

    fn devtools(&self, command: &str, parameters: Value) {
        self.order("/goog/cdp/execute", json!({"cmd": command, "params": parameters}));
    }

    pub(super) fn prefer(&self, scheme: &str) {
        let features = json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]});
        self.devtools("Emulation.setEmulatedMedia", features);
    }

    /// What the console has shown since the last call.
    pub(super) fn console(&self) -> Value {
        self.order("/se/log", json!({"type": "browser"}))
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // The driver leads a process group, which holds the browser too.
        let _ = Command::new("sh").args(["-c", &format!("kill -9 -{}", self.driver.id())]).status();
        let _ = self.driver.wait();
    }
}
