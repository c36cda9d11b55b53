//! Attributes get their type from their spelling, and conditions choose objects by them.

use annal_model::{Attribute, Condition, Object, ObjectBody};

fn object(attributes: &[(&str, &str)]) -> Object {
    let attributes = attributes.iter().map(|&(name, text)| (name.into(), Attribute::from_text(text)));
    let body = ObjectBody::Inline(Default::default());
    Object { content_type: String::new(), attributes: attributes.collect(), body }
}

#[test]
fn an_attribute_is_typed_only_if_it_prints_back() {
    for (text, typed) in [
        ("87", Attribute::Int(87)),
        ("-9223372036854775808", Attribute::Int(i64::MIN)),
        ("0.00001", Attribute::Float(1e-5)),
        ("-0.0", Attribute::Float(-0.0)),
        ("true", Attribute::Bool(true)),
    ] {
        assert_eq!((Attribute::from_text(text), typed.to_string()), (typed, text.to_owned()));
    }
    for text in
        ["0123", "12E3", "1e21", "+1", "-0", "1.50", ".5", "NaN", "inf", "", " 1", "9223372036854775808"]
    {
        assert_eq!(Attribute::from_text(text), Attribute::Text(text.into()));
    }
}

#[test]
fn comparisons_go_by_number_or_by_spelling() {
    let frame = object(&[
        ("speed", "87"),
        ("gap", "1.5"),
        ("id", "9007199254740993"),
        ("plate", "AB123"),
        ("code", "0123"),
        ("lit", "true"),
        ("amount", "1200.50"),
        ("车 道", r#"say "a\b""#),
    ]);
    let passing = r#"
        speed>80; speed >= 87; speed=87.0; speed=="87"; speed<1e3; speed!=fast; speed=~"8\d"; gap<2; gap>1.25
        id>9007199254740992.0; plate=AB123; plate<>AB; plate>AB; plate=~AB.*|x; plate!~AB; code=0123; lit=true
        code>0100; "车 道"='say "a\b"'; '车 道'="say \"a\\b\""; not absent=1; NOT(speed<80)AND(gap=1.5)
        speed=1 and gap=1 or lit=true; lit=true or speed=1 and gap=1; not not speed=87
        amount>500.00; amount>1000; amount=1200.50"#;
    let failing = r#"
        speed>87; speed=087; speed>"1"; speed!=87.0; id=9007199254740992.0; plate>1; plate=ab123; plate=~AB
        code=123; code>1; lit>0; lit=1; absent=""; absent!=1; absent!~x; (lit=true or speed=1) and gap=1
        not lit=true and speed=1; nothing=1; amount<500.00; amount=1200.5; plate>5.00"#;
    for (conditions, expected) in [(passing, true), (failing, false)] {
        for text in conditions.trim().split([';', '\n']) {
            assert_eq!(text.parse::<Condition>().unwrap().matches(&frame), expected, "{text}");
        }
    }
}

#[test]
fn an_error_gives_its_position_and_cause() {
    let (deep, long) = ("(".repeat(100_000), vec!["a=1"; 2000].join(" or "));
    for (text, position, mentions) in [
        ("", 1, "name"),
        ("speed", 6, "=~"),
        ("speed>", 7, "a value"),
        ("速度 > 80 plate=1", 9, "and, or"),
        ("a=1&b=2", 4, "quotes"),
        ("(a=1 or b=2", 12, "parenthesis"),
        ("a=1 and", 8, "name"),
        ("a='x", 3, "never closed"),
        ("a=~'['", 4, "regular expression"),
        (&deep, 34, "nested"),
        (&long, 7169, "1024 comparisons"),
    ] {
        let error = text.parse::<Condition>().unwrap_err();
        assert!(error.position == position && error.to_string().contains(mentions), "{text:.40}: {error}");
    }
}

#[test]
fn random_text_never_panics_the_parser() {
    let words = ["a=1", "not", " ", " and ", " or ", "(", ")", "'", "\"", "\\", "é", "=~", ">", "a"];
    let mut random = fastrand::Rng::with_seed(5);
    let texts =
        (0..20_000).map(|_| (0..random.usize(1..8)).map(|_| words[random.usize(..words.len())]).collect());
    assert!(texts.filter(|text: &String| text.parse::<Condition>().is_ok()).count() > 100);
}
