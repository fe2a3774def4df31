//! Files as other systems and editors save them.

use crate::{Folder, assert_problem, assert_reads, properties, text, yaml};

const FILES: [(&str, &str); 2] =
    [("app.yml", "# 网关配置\na: 1\n# 用户\nb: x\n"), ("app.properties", "# 网关配置\na=1\n# 用户\nb=x\n")];

fn utf16(text: &str, bytes_of: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes_of).collect()
}

fn gbk(text: &str) -> Vec<u8> {
    encoding_rs::GBK.encode(text).0.into()
}

#[test]
fn marks_line_endings_and_chinese_comments_change_nothing() {
    let folder = Folder::with(&[]);
    for (name, file) in FILES {
        let marked = format!("\u{feff}{file}");
        for bytes in [
            file.into(),
            marked.clone().into(),
            file.replace('\n', "\r\n").into(),
            file.replace('\n', "\r").into(),
            utf16(&marked, u16::to_le_bytes),
            utf16(&marked.replace('\n', "\r\n"), u16::to_be_bytes),
            gbk(file),
            // In GBK this character ends in the byte of a backslash.
            gbk(&file.replace("用户", "誠")),
        ] {
            let sources = folder.write(name, bytes);
            assert_reads(&sources, &[("a", "1"), ("b", "x")]);
            assert_eq!(sources.load().root().get("b").origin().unwrap().line(), Some(4));
        }
        assert_reads(&tollgate_config::Sources::new().text(name, marked), &[("a", "1")]);
    }
}

#[test]
fn chinese_names_and_values_are_read_from_utf8() {
    let folder = Folder::with(&[("app.yml", "名: 请稍后 # 注释"), ("app.properties", "名=请稍后")]);
    FILES.iter().for_each(|(name, _)| assert_reads(&folder.file(name), &[("名", "请稍后")]));
}

#[test]
fn a_value_in_gbk_is_an_error_only_if_it_is_read() {
    let config = Folder::with(&[]).write("app.yml", gbk("a: 1\nb: 请稍后")).load();
    assert_eq!((text(&config, "a").as_str(), config.has_errors()), ("1", false));
    text(&config, "b");
    assert_problem(&config, &["app.yml:2", "save the file as UTF-8"]);
}

#[test]
fn a_name_in_gbk_is_an_error_too() {
    let config = Folder::with(&[]).write("app.yml", gbk("plans: {金牌: 5}")).load();
    config.root().get("plans").entries()[0].1.value();
    assert_problem(&config, &["app.yml:1", "save the file as UTF-8"]);
}

#[test]
fn utf16_without_a_mark_is_named() {
    for (name, file) in FILES {
        let config = Folder::with(&[]).write(name, utf16(file, u16::to_le_bytes)).load();
        assert_problem(&config, &[name, "save the file as UTF-8"]);
    }
}

#[test]
fn what_pasting_leaves_in_yaml_is_named() {
    for (file, line, cause) in [
        ("a:\n\u{a0}\u{a0}b: 1", "app.yml:2", "no-break space"),
        ("a:\u{a0}1", "app.yml:1", "no-break space"),
        ("```yaml\na: 1\n```", "app.yml:1", "backticks"),
    ] {
        assert_problem(&yaml(file).load(), &[line, cause]);
    }
}

#[test]
fn quotes_in_a_properties_file_stay_with_a_warning() {
    let config = properties("a=\"hidden\"\nb='x' or 'y'").load();
    assert_eq!([text(&config, "a"), text(&config, "b")], ["\"hidden\"", "'x' or 'y'"]);
    assert_problem(&config, &["warning: app.properties:1", "the quotes around a"]);
}
