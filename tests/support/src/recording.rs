//! Reads a recording with none of the product's code.

use std::collections::HashMap;

use serde_json::Value;

/// The whole lines but for the sites, whose keys are copied to whatever names them.
pub fn lines_of(recording: &str) -> Vec<Value> {
    let (mut sites, mut lines) = (HashMap::new(), Vec::new());
    for mut line in recording.lines().map_while(|line| serde_json::from_str::<Value>(line).ok()) {
        if line["type"] == "site" {
            sites.insert(line["id"].clone(), line);
        } else {
            resolve(&mut line, &sites);
            lines.push(line);
        }
    }
    lines
}

fn resolve(value: &mut Value, sites: &HashMap<Value, Value>) {
    if let Some(site) = sites.get(&value["site"]).or(value.get("named")).cloned() {
        ["scope", "path", "file", "line"]
            .into_iter()
            .for_each(|key| value[key] = site[key].clone());
    } else if let Value::Array(items) = value {
        items.iter_mut().for_each(|item| resolve(item, sites));
    } else if let Value::Object(keys) = value {
        keys.values_mut().for_each(|item| resolve(item, sites));
    }
}
