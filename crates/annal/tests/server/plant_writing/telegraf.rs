//! Qualities on lines, and templates.

use annal_testkit::Process;
use serde_json::json;

use super::{assert_partial, post_lines, post_points, samples};
use crate::{BINARY, start};

const TEMPLATE: &str = "--influx-templates=opcua root.plant.{area}.{field}";

#[test]
fn telegrafs_quality_goes_to_the_samples_of_its_node() {
    let mut annal = start(&[]);
    let lines = r#"opcua,id=ns\=3;s\=T temp=79.0,Quality="OK (0x0)",DataType="Float" 1
opcua,id=ns\=3;s\=T,more=x temp=5,Quality="The operation succeeded. StatusGood (0x0)" 1
opcua,id=ns\=3;s\=T Quality="There has been a failure in the sensor. StatusBadSensorFailure (0x808C0000)",DataType="Null" 2
opcua,Quality=Uncertain\ (0x40000000),id=ns\=3;s\=T temp=80 3
opcua,id=ns\=3;s\=T Quality="0x480",temp=81 4
opcua,id=never Quality="Bad (0x80000000)" 1
shared a=1,b=2 1
shared Quality="Bad (0x80000000)" 2
wine,quality=fine Quality=0.9 1"#;
    post_lines(&annal, lines).expect_success();
    annal.kill();
    annal.restart();
    post_lines(&annal, r#"opcua,id=ns\=3;s\=T Quality="Bad (0x80000000)" 5"#).expect_success();
    annal.in_every_state(|annal, state| {
        let expected = "79.0@1 null@2/BadSensorFailure 80.0@3/Uncertain 81.0@4/Good+Overflow null@5/Bad";
        assert_eq!(samples(annal, r#"opcua_temp{more="",Quality=""}"#), expected, "{state}");
        assert_eq!(samples(annal, r#"opcua_temp{more="x"}"#), "5.0@1", "{state}");
        assert_eq!(samples(annal, "opcua_Quality"), "null@1/Bad", "{state}");
        assert_eq!(
            [samples(annal, "shared_a"), samples(annal, "shared_Quality")],
            ["1.0@1", "null@2/Bad"],
            "{state}"
        );
        assert_eq!(samples(annal, r#"wine_Quality{quality="fine"}"#), "0.9@1", "{state}");
    });
}

#[test]
fn a_quality_on_a_line_of_its_own_keeps_the_value_of_its_time() {
    let mut annal = start(&["--influx-quality=q", "--influx-quality-scheme=da"]);
    post_lines(&annal, "m a=1,b=\"on\" 1\nm a=2 2\nm a=3 3").expect_success();
    annal.flush();
    post_lines(&annal, "m q=64 1\nm q=0 2\nm a=4 4\nm q=64 4\nm q=0 5\nm q=0 6\nm a=6,q=192 6")
        .expect_success();
    annal.in_every_state(|annal, state| {
        let expected = "1.0@1/Uncertain 2.0@2/Bad 3.0@3 4.0@4/Uncertain null@5/Bad 6.0@6";
        assert_eq!(samples(annal, "m_a"), expected, "{state}");
        assert_eq!(samples(annal, "m_b"), r#""on"@1/Uncertain null@5/Bad null@6/Bad"#, "{state}");
    });
}

#[test]
fn a_setting_names_another_quality_and_its_scheme() {
    let lines = "m v=1,q=192i 1\nm v=2,q=0 2\nm,q=64 v=3 3\nm q=\"BadTimeout\" 4\nm v=5,q=\"so so\" 5";
    for (scheme, expected) in [
        ("da", "1.0@1 2.0@2/Bad 3.0@3/Uncertain null@4/BadTimeout"),
        ("ua", "1.0@1/Good+0x000000C0 2.0@2 3.0@3/Good+0x00000040 null@4/BadTimeout"),
    ] {
        let annal = start(&["--influx-quality=q", "--influx-quality-scheme", scheme]);
        assert_partial(&post_lines(&annal, lines), &["1 line refused", "line 5: its quality"]);
        assert_eq!(samples(&annal, "root.**"), expected);
    }
    let annal = start(&["--influx-quality="]);
    post_lines(&annal, r#"m Quality="OK (0x0)" 1"#).expect_success();
    assert_eq!(samples(&annal, "m_Quality"), r#""OK (0x0)"@1"#);
}

#[test]
fn a_template_sends_lines_to_the_points_of_imported_history() {
    let annal = start(&[TEMPLATE]);
    let imported = json!({"series": [{"path": "root.plant.`a.1`.temp", "samples": [{"t": 1, "v": 1}]}]});
    post_points(&annal, imported).expect_success();
    let lines = "opcua,area=a.1,id=t temp=2 2\nopcua,area=a.1,id=p pressure=7 2\n\
        opcua,id=t,area=a.1 Quality=\"Bad (0x80000000)\" 3\nopcua temp=4 4\ncpu,area=a.1 temp=5 5";
    post_lines(&annal, lines).expect_success();
    assert_eq!(samples(&annal, "root.plant.`a.1`.temp"), "1.0@1 2.0@2 null@3/Bad");
    assert_eq!(samples(&annal, "root.plant.`a.1`.pressure"), "7.0@2");
    assert_eq!([samples(&annal, "opcua_temp"), samples(&annal, "cpu_temp")], ["4.0@4", "5.0@5"]);
}

#[test]
fn a_sensor_that_is_dead_from_the_start_is_bad_in_its_imported_history() {
    let mut annal = start(&[TEMPLATE, "--influx-templates=root.plant.{point}"]);
    for path in ["root.plant.a.temp", "root.plant.a.flow", "root.plant.level"] {
        post_points(&annal, json!({"series": [{"path": path, "samples": [{"t": 1, "v": 1}]}]}))
            .expect_success();
    }
    let dead = |key: &str, time| format!("{key} Quality=\"Bad (0x80000000)\" {time}\n");
    post_lines(
        &annal,
        &[dead("opcua,area=a,id=t", 2), dead("opcua,area=a,id=t", 3), dead("plc,point=level,id=l", 2)]
            .concat(),
    )
    .expect_success();
    assert_eq!(samples(&annal, "root.plant.level"), "1.0@1 null@2/Bad");
    assert_eq!(samples(&annal, "root.plant.a.*"), "1.0@1 1.0@1");
    for time in [4, 5] {
        post_lines(&annal, &format!(r#"opcua,id=t,area=a temp={time},Quality="OK (0x0)" {time}"#))
            .expect_success();
        annal.kill();
        annal.restart();
    }
    assert_eq!(samples(&annal, "root.plant.a.temp"), "1.0@1 null@2/Bad 4.0@4 5.0@5");
    assert_eq!(samples(&annal, "root.plant.a.flow"), "1.0@1");

    let others = "filler v=1 1\n".repeat(5000);
    let revived = r#"opcua,area=a,id=f flow=7,Quality="OK (0x0)" 7"#;
    post_lines(&annal, &[&dead("opcua,area=a,id=f", 6), &others, revived].concat()).expect_success();
    assert_eq!(samples(&annal, "root.plant.a.flow"), "1.0@1 null@6/Bad 7.0@7");
}

#[test]
fn an_outage_reaches_each_templated_point_and_dead_sensors_do_not_clash() {
    let annal = start(&[TEMPLATE]);
    let lines = |nodes, fields: fn(usize) -> String, time| -> String {
        (0..nodes)
            .map(|node| format!("opcua,area=a,id=n{node} {},DataType=\"Float\" {time}\n", fields(node)))
            .collect()
    };
    post_lines(&annal, &lines(5000, |node| format!(r#"t{node}=1,Quality="OK (0x0)""#), 1)).expect_success();
    post_lines(&annal, &lines(5002, |_| r#"Quality="Bad (0x80000000)""#.to_owned(), 2)).expect_success();
    assert_eq!(samples(&annal, "root.plant.**"), ["1.0@1 null@2/Bad"; 5000].join(" "));
    assert_eq!(samples(&annal, "opcua_Quality"), "null@2/Bad null@2/Bad");
}

#[test]
fn a_renamed_point_takes_the_sender_at_its_new_path() {
    let annal = start(&[TEMPLATE]);
    post_lines(&annal, "opcua,area=old,id=1 temp=1 1").expect_success();
    annal
        .post_form("/api/v1/rename", &[("from", "root.plant.old"), ("to", "root.plant.new")])
        .expect_success();
    post_lines(&annal, "opcua,area=new,id=1 temp=2 2").expect_success();
    assert_eq!(samples(&annal, "root.plant.new.temp"), "1.0@1 2.0@2");
}

#[test]
fn a_tag_that_a_template_leaves_out_merges_nothing_until_it_is_ignored() {
    let mut annal = start(&[TEMPLATE]);
    let reply =
        post_lines(&annal, "opcua,area=a,host=old,id=1 temp=1 1\nopcua,area=a,host=new,id=1 temp=2 2");
    assert_partial(&reply, &["line 2:", "root.plant.a.temp", "host=old", "influx_ignored_tags"]);
    annal.stop();

    let mut command = std::process::Command::new(BINARY);
    command.args([
        "serve",
        "--listen",
        annal_testkit::ANY_PORT,
        TEMPLATE,
        "--influx-ignored-tags=host",
        "--data",
    ]);
    let again = Process::start(command.arg(annal.data()).env_remove("ANNAL_TOKEN"), "/-/ready");
    let lines = "opcua,area=a,host=new,id=1 temp=2 2\nopcua,area=a,host=newer,id=1 temp=3 3\nopcua,area=a,id=2 temp=4 4";
    assert_partial(&post_lines(&again, lines), &["1 line refused", "line 3:"]);
    assert_eq!(samples(&again, "root.plant.**"), "1.0@1 2.0@2 3.0@3");
}
