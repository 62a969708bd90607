//! The four forms of a report, and `--allow` and `--deny`.

use serde_json::json;

use super::tilesets::{patched, ridge};

#[test]
fn text_names_the_tile_and_says_what_was_not_measured() {
    let (scratch, _) = ridge();
    let run = scratch.run("check t/guessed.json").exits(1).says("error [error-not-falling]");
    let run = run.says("root/0 (west.gltf): its error 0.5 equals the 0.5 of root; 3d-tiles-renderer fetches this leaf");
    run.says("Failed: 3 tiles, 1 error, 2 warnings.").says("were not measured");
    scratch.run("check t --deep").ok().says("Measured 1 of 1 parent tile (two-sided)");
}

#[test]
fn long_groups_are_cut_short_unless_all_are_asked_for() {
    let (scratch, sound) = ridge();
    let leaf = patched(&sound["root"]["children"][0], &json!({ "/geometricError": 1 }));
    scratch.write("t/tileset.json", patched(&sound, &json!({ "/root/children": vec![leaf; 9] })).to_string());
    assert!(!scratch.run("check t").ok().says("and 4 more").stdout.contains("root/8"));
    scratch.run("check t --all").ok().says("root/8");
}

#[test]
fn codes_can_be_allowed_and_denied() {
    let (scratch, _) = ridge();
    let check = |options: &str| scratch.run(&format!("check t/guessed.json --allow error-not-falling {options}"));
    check("").ok().says("0 errors, 2 warnings, 1 allowed");
    check("--deny leaf-error").exits(1).says("error [leaf-error]").says("warning [top-level-low]");
    check("--deny warnings").exits(1).says("2 errors");
    check("--deny warnings --allow leaf-error,top-level-low").ok();
    check("--deny leaf-eror").exits(2).says("leaf-error");
}

#[test]
fn sarif_points_at_the_line_of_each_tile() {
    let (scratch, _) = ridge();
    let sarif = scratch.run("check t/guessed.json --format sarif").exits(1).json();
    let (run, first) = (&sarif["runs"][0], &sarif["runs"][0]["results"][0]);
    assert_eq!((&first["ruleId"], &first["level"]), (&json!("error-not-falling"), &json!("error")));
    let place = json!({ "artifactLocation": { "uri": "t/guessed.json" }, "region": { "startLine": 10 } });
    assert_eq!(first["locations"][0]["physicalLocation"], place);
    assert!(run["tool"]["driver"]["rules"].as_array().unwrap().iter().any(|rule| rule["id"] == first["ruleId"]));
}

#[test]
fn junit_lists_only_the_rules_applied_and_keeps_names_as_text() {
    let (scratch, sound) = ridge();
    let hostile = "<b>&\"\u{1b}[2J\n::error::x.glb";
    let patch = json!({ "/root/children/0/content/uri": hostile, "/root/children/1/content/uri": "/east.gltf" });
    scratch.write("t/tileset.json", patched(&sound, &patch).to_string());
    let xml = scratch.run("check t --format junit").exits(1).stdout;
    let document = roxmltree::Document::parse(&xml).unwrap();
    let case = |name: &str| document.descendants().find(|node| node.attribute("name") == Some(name));
    let outcome = |name: &str| case(name).unwrap().first_element_child();
    assert!(outcome("content-missing").unwrap().text().unwrap().contains("<b>&\"\\u{1b}[2J\\n::error::x.glb"));
    assert!(outcome("not-measured").unwrap().has_tag_name("skipped"));
    assert!(outcome("cycle").is_none() && case("error-understated").is_none());
    assert_eq!(document.root_element().attribute("failures"), Some("1"));
    let text = scratch.run("check t").stdout;
    assert!(!text.contains('\u{1b}') && !text.contains("\n::"));
}
