//! JUnit XML: one test case for each rule that was applied.

use super::{groups, line, printable};
use crate::check::{Code, Report, Severity};

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

/// An error fails its case, a warning is its output, and what was not measured is skipped.
pub fn junit(report: &Report, name: &str) -> String {
    let (mut cases, mut failures, mut skipped) = (String::new(), 0, 0);
    for &code in &report.rules {
        let group = groups(report).find(|group| group[0].code == code).unwrap_or_default();
        let lines: String = group.iter().map(|finding| escaped(&line(finding)) + "\n").collect();
        let message = escaped(&format!("{} ({}). {}", code.summary(), group.len(), code.cure()));
        let body = match group.first().map(|finding| finding.severity) {
            None => String::new(),
            Some(Severity::Error) => {
                failures += 1;
                format!("<failure type=\"{code}\" message=\"{message}\">{lines}</failure>")
            }
            Some(Severity::Warning) if code == Code::NotMeasured => {
                skipped += 1;
                format!("<skipped message=\"{message}\"/><system-out>{lines}</system-out>")
            }
            Some(Severity::Warning) => format!("<system-out>warning: {message}\n{lines}</system-out>"),
        };
        cases += &format!("    <testcase classname=\"truetile.check\" name=\"{code}\">{body}</testcase>\n");
    }
    let (name, tests) = (escaped(&printable(name)), report.rules.len());
    let counts = format!("tests=\"{tests}\" failures=\"{failures}\" errors=\"0\" skipped=\"{skipped}\"");
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"truetile check\" {counts}>\n  \
         <testsuite name=\"{name}\" {counts}>\n{cases}  </testsuite>\n</testsuites>"
    )
}
