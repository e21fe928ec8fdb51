//! Drives headless Chromium through its debugging pipe, so that no port is opened.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::on_path;

/// Only a hang takes this long, even on a loaded machine.
const PATIENCE: Duration = Duration::from_mins(2);

const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync \
    --disable-background-networking --disable-component-update --remote-debugging-pipe";

/// Chromium talks on descriptors 3 and 4, and as root it starts only without its sandbox.
const LAUNCH: &str =
    r#"[ "$(id -u)" = 0 ] && set -- "$@" --no-sandbox; exec "$@" 3<&0 4>&1 >/dev/null"#;

pub struct Browser {
    child: Child,
    commands: ChildStdin,
    messages: Receiver<Value>,
    session: Option<Value>,
    /// Every exception and error in the console, and every request for something outside the page.
    pub trouble: Vec<Value>,
    _profile: TempDir,
}

impl Browser {
    /// Finds Chromium, or says that the test is skipped.
    pub fn program() -> Option<PathBuf> {
        let names = ["chromium", "chromium-browser", "google-chrome"];
        let program = names.into_iter().find_map(on_path).filter(|_| cfg!(unix));
        if program.is_none() {
            test_support::skip("Chromium is not on PATH");
        }
        program
    }

    /// Opens a file, or says that the test is skipped.
    pub fn open(page: &Path) -> Option<Self> {
        let mut browser = Self::launch(&Self::program()?);
        let target = browser.call("Target.createTarget", &json!({ "url": "about:blank" }));
        let attach = json!({ "targetId": target["targetId"], "flatten": true });
        browser.session = Some(browser.call("Target.attachToTarget", &attach)["sessionId"].take());
        for domain in ["Runtime", "Log", "Network"] {
            browser.call(&format!("{domain}.enable"), &json!({}));
        }
        browser.resize(1200, 2400);
        browser.call("Page.navigate", &json!({ "url": format!("file://{}", page.display()) }));
        browser.wait_for("document.querySelector('figure[data-drawn]') !== null");
        Some(browser)
    }

    fn launch(program: &Path) -> Self {
        let profile = TempDir::new().unwrap();
        let mut command = Command::new("sh");
        command.args(["-c", LAUNCH, "sh"]).arg(program).args(FLAGS.split_whitespace());
        command.arg(format!("--user-data-dir={}", profile.path().display()));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.spawn().unwrap();

        let replies = BufReader::new(child.stdout.take().unwrap()).split(0);
        let (sender, messages) = mpsc::channel();
        std::thread::spawn(move || {
            let mut replies = replies.map_while(|reply| serde_json::from_slice(&reply.ok()?).ok());
            replies.try_for_each(|reply| sender.send(reply))
        });
        let commands = child.stdin.take().unwrap();
        Self { child, commands, messages, session: None, trouble: Vec::new(), _profile: profile }
    }

    pub fn resize(&mut self, width: u32, height: u32) {
        let metrics =
            json!({ "width": width, "height": height, "deviceScaleFactor": 1, "mobile": false });
        self.call("Emulation.setDeviceMetricsOverride", &metrics);
    }

    pub fn use_the_dark_theme(&mut self) {
        let features = json!([{ "name": "prefers-color-scheme", "value": "dark" }]);
        self.call("Emulation.setEmulatedMedia", &json!({ "features": features }));
    }

    pub fn press(&mut self, key: &str) {
        for action in ["keyDown", "keyUp"] {
            self.call("Input.dispatchKeyEvent", &json!({ "type": action, "key": key }));
        }
    }

    /// The value of a JavaScript expression.
    pub fn eval(&mut self, expression: &str) -> Value {
        let request = json!({ "expression": expression, "returnByValue": true });
        let mut reply = self.call("Runtime.evaluate", &request);
        assert!(reply["exceptionDetails"].is_null(), "{expression}: {reply}");
        reply["result"]["value"].take()
    }

    /// The text of each element that a selector matches.
    pub fn texts(&mut self, selector: &str) -> Value {
        self.eval(&format!(
            "[...document.querySelectorAll({selector:?})].map(it => it.textContent)"
        ))
    }

    pub fn wait_for(&mut self, condition: &str) {
        let start = Instant::now();
        while self.eval(condition) != true {
            assert!(start.elapsed() < PATIENCE, "never true: {condition}\n{:#?}", self.trouble);
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    /// Moves the mouse to the point `[x, y]` that an expression gives.
    pub fn hover(&mut self, point: &str) {
        self.mouse(&["mouseMoved"], point);
    }

    /// Clicks the middle of the first element that a selector matches.
    pub fn click(&mut self, selector: &str) {
        self.click_at(&middle_of(selector));
    }

    pub fn click_at(&mut self, point: &str) {
        self.mouse(&["mousePressed", "mouseReleased"], point);
    }

    pub fn drag(&mut self, from: &str, to: &str) {
        self.mouse(&["mousePressed"], from);
        let to = self.eval(to);
        let event =
            json!({ "type": "mouseMoved", "x": to[0], "y": to[1], "button": "left", "buttons": 1 });
        self.call("Input.dispatchMouseEvent", &event);
        self.mouse(&["mouseReleased"], &to.to_string());
    }

    /// Moves a finger 150 pixels up from a point.
    pub fn swipe_up(&mut self, point: &str) {
        self.call("Emulation.setTouchEmulationEnabled", &json!({ "enabled": true }));
        let point = self.eval(point);
        let finger =
            |up: u32| json!([{ "x": point[0], "y": point[1].as_f64().unwrap() - f64::from(up) }]);
        let moves = (1..=10).map(|step| ("touchMove", finger(15 * step)));
        let end = ("touchEnd", json!([]));
        for (action, fingers) in [("touchStart", finger(0))].into_iter().chain(moves).chain([end]) {
            self.call(
                "Input.dispatchTouchEvent",
                &json!({ "type": action, "touchPoints": fingers }),
            );
        }
    }

    fn mouse(&mut self, actions: &[&str], point: &str) {
        let point = self.eval(point);
        for &action in actions {
            let button = if action == "mouseMoved" { "none" } else { "left" };
            let event = json!({ "type": action, "x": point[0], "y": point[1], "button": button, "clickCount": 1 });
            self.call("Input.dispatchMouseEvent", &event);
        }
    }

    fn call(&mut self, method: &str, params: &Value) -> Value {
        let mut request = json!({ "id": 1, "method": method, "params": params });
        if let Some(session) = &self.session {
            request["sessionId"] = session.clone();
        }
        self.commands.write_all(format!("{request}\0").as_bytes()).unwrap();
        loop {
            let mut message = self.messages.recv_timeout(PATIENCE).expect("Chromium answers");
            if message["id"] == 1 {
                assert!(message["error"].is_null(), "{method}: {message}");
                return message["result"].take();
            }
            let is_trouble = match message["method"].as_str() {
                Some("Runtime.exceptionThrown") => true,
                Some("Log.entryAdded") => message["params"]["entry"]["level"] == "error",
                Some("Network.requestWillBeSent") => {
                    let url = message["params"]["request"]["url"].as_str().unwrap();
                    message["params"]["type"] != "Document" && !url.starts_with("data:")
                }
                _ => false,
            };
            self.trouble.extend(is_trouble.then_some(message));
        }
    }
}

/// An expression for the middle of the first element that a selector matches.
pub fn middle_of(selector: &str) -> String {
    format!(
        "(box => [box.x + box.width / 2, box.y + box.height / 2])\
         (document.querySelector({selector:?}).getBoundingClientRect())"
    )
}

impl Drop for Browser {
    fn drop(&mut self) {
        // Asked to close, it stops its own helpers before the profile is deleted. Its end of the
        // pipe then closes, which ends the wait.
        let _ = self.commands.write_all(b"{\"id\":2,\"method\":\"Browser.close\"}\0");
        while self.messages.recv_timeout(Duration::from_secs(10)).is_ok() {}
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
