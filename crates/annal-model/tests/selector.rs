//! Matchers mean what RE2 means, whichever way they are evaluated.

use annal_model::{MatchOp, Matcher, Regex};

fn matcher(pattern: &str) -> Matcher {
    Matcher::new("label", MatchOp::Regex, pattern).unwrap()
}

#[test]
fn patterns_mean_what_re2_means() {
    let cases = [
        (r"\d+", "42", "٤٢"),
        (r"[^\d]", "٤", "4"),
        (r"\w+", "a_1", "é"),
        (r"\W", "é", "e"),
        (r"\s", "\x0c", "\x0b"),
        (r"\S", "\u{a0}", " "),
        (r"a\b.", "aé", "ab"),
        (r"é\B.", "éé", "éa"),
        (r"\Qa.b\E+", "a.bb", "axb"),
        (r"\Q(a|", "(a|", "a"),
        (r"a{,2}", "a{,2}", "aa"),
        (r"/{id}", "/{id}", "/"),
        (r"a{1, 2}", "a{1, 2}", "aa"),
        (r"a{02}", "a{02}", "aa"),
        (r"a{2,3}", "aaa", "aaaa"),
        (r"\<a\>", "<a>", "a"),
        (r"\101\x42\x{43}\_", "ABC_", "101"),
        (r"[a&&b]", "&", "c"),
        (r"[+--]", ",", "."),
        (r"[a~~b]", "~", "c"),
        (r"[[a]]", "[]", "a"),
        (r"[]a]", "]", "b"),
        (r"[\d-z]", "-", "a"),
        (r"[[:upper:][:^alpha:]]", "1", "a"),
        (r"\p{^Greek}\PL", "a1", "α1"),
        (r"(?ii)a(?-i:b)", "Ab", "AB"),
        (r"(?P<1>a)(?<x>b)", "ab", "a"),
        (r"a.b", "a\nb", "a\n\nb"),
        (r"(?-s).*", "a", "a\n"),
        (r"a$", "a", "a\n"),
        (r"a|b", "b", "ab"),
        (r"a #b", "a #b", "a"),
    ];
    for (pattern, matching, other) in cases {
        assert!(matcher(pattern).matches(matching), "{pattern} should match {matching:?}");
        assert!(!matcher(pattern).matches(other), "{pattern} should not match {other:?}");
    }
}

#[test]
fn what_re2_refuses_is_refused() {
    let patterns = r"a)|(b ( [a a** a*+ a{2}{3} a{1001} a{2,1} * \1 \e \u0041 \Z \ (?x)a (?=a) (?P<>a) [z-a] [a-\d]
        [[:word2:]\b] [[:wordy:]] \p{Nothing} \xF ((a{999}){999}){999}";
    for pattern in patterns.split_whitespace() {
        assert!(Matcher::new("label", MatchOp::Regex, pattern).is_err(), "{pattern} was accepted");
    }
    assert!(Regex::new(&format!("{}a{}", "(".repeat(100_000), ")".repeat(100_000))).is_err());
}

#[test]
fn an_index_is_told_what_to_look_up() {
    assert_eq!(matcher(r"^(b|a\.c|d[12]x?)$").exceptions().unwrap(), ["a.c", "b", "d1", "d1x", "d2", "d2x"]);
    assert_eq!(matcher(".*").exceptions().unwrap().len(), 0);
    assert_eq!(matcher("node_.*").exception_prefix(), "node_");
    assert_eq!(matcher("node_(cpu|disk)_.+").exception_prefix(), "node_");
    let hosts: Vec<_> = (0..5000).map(|host| format!("host-{host}:9100")).collect();
    assert_eq!(matcher(&hosts.join("|")).exceptions().unwrap().len(), hosts.len());
}

#[test]
fn short_cuts_agree_with_the_automaton() {
    let parts =
        ["a", "b", "ab", ".*", ".+", ".", "|", "(a|b)", "(a|)", "b?", "[ab]", "^", "$", "(.*)", "(?i)"];
    let values = ["", "a", "b", "A", "aa", "ab", "ba", "bb", "aab", "aba", "bab", "abab", "a\n", "\nb"];
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..2000 {
        let pattern: String = (0..random.usize(..5)).map(|_| random.choice(parts).unwrap()).collect();
        let (regex, op) =
            (Regex::new(&pattern).unwrap(), random.choice([MatchOp::Regex, MatchOp::NotRegex]).unwrap());
        let matcher = Matcher::new("label", op, &pattern).unwrap();
        for value in values {
            assert_eq!(
                matcher.matches(value),
                regex.is_match(value) == (op == MatchOp::Regex),
                "{pattern} {value:?}"
            );
            let is_exception = matcher.matches(value) != matcher.matches("");
            assert!(!is_exception || value.starts_with(matcher.exception_prefix()), "{pattern} {value:?}");
            let listed = matcher.exceptions().map(|all| all.iter().any(|exception| exception == value));
            assert!(listed.is_none_or(|listed| listed == is_exception), "{pattern} {value:?}");
        }
    }
}

#[test]
fn templates_expand_as_in_go() {
    let regex = Regex::new("(a)(?P<second>b)(c)?").unwrap();
    let cases = [
        ("$1-$second", "a-b"),
        ("$1x", ""),
        ("${1}x", "ax"),
        ("$$1", "$1"),
        ("$0$3$9$01", "ab"),
        ("${1 $", "${1 $"),
    ];
    for (template, expanded) in cases {
        assert_eq!(regex.replace("ab", template).unwrap(), expanded, "{template}");
    }
}
