//! Input past a limit is refused, and no input panics.

use std::time::Instant;

use annal_sql::{Call, Code};

use crate::{execute, open, read_all};

#[test]
fn statements_past_a_limit_are_refused() {
    let (_folder, store) = open();
    let call = Call::new(&store);
    let columns = Vec::from_iter((0..400).map(|index| format!("s{index}"))).join(",");
    execute(&call, &format!("insert into root.d(time,{columns}) values (1{})", ",1".repeat(400))).unwrap();
    let nested = |depth| format!("select {}s0{} from root.d", "(".repeat(depth), ")".repeat(depth));
    let chained = |length| format!("select s0{} from root.d", " + s0".repeat(length));
    let alternatives = format!("select s0 from root.d where s0 = 1{}", " or s0 = 2".repeat(20_000));
    for allowed in [nested(64), chained(500), alternatives] {
        assert_eq!(read_all(&call, &mut execute(&call, &allowed).unwrap().unwrap(), 10).unwrap().len(), 1);
    }
    let refused = [
        (nested(100_000), "nesting"),
        (format!("select s0 from root.d where {}s0 > 1", "not ".repeat(100_000)), "nesting"),
        (chained(501), "chain"),
        (chained(300_000), "1 MiB"),
        ("select * + * from root.d".to_owned(), "160000 columns"),
        ("select * + * + * + * + * + * + * + * from root.d".to_owned(), "memory"),
        (format!("select s0 from root.d where {}true", "s0 like 'a' or ".repeat(101)), "patterns"),
    ];
    let call = Call { memory_bytes: 64 << 20, ..call };
    for (statement, cause) in refused {
        let error = execute(&call, &statement).err().expect(cause);
        assert!(error.code == Code::OverLimit && error.message.contains(cause), "{error}");
    }
}

/// The server's threads have 2 MiB.
#[test]
fn the_deepest_statements_need_half_of_a_threads_stack() {
    let (_folder, store) = open();
    let call = Call::new(&store);
    execute(&call, "insert into root.d(time, s) values (1, 1)").unwrap();
    let chain = format!("s{}", " + s".repeat(499));
    let nested =
        |open: &str, close: &str| format!("{}s{}{}", open.repeat(64), " + s".repeat(436), close.repeat(64));
    let deepest = [
        format!("select {chain} + s from root.d"),
        format!("select {chain} + s from root.d align by device"),
        format!("select s from root.d where {chain} > 0"),
        format!("select sum({chain}) from root.d"),
        format!("select {} from root.d", nested("(", ")")),
        format!("select {} from root.d", nested("cast(", " as double)")),
        format!("select s from root.d where {} is not null", nested("(", ")")),
    ];
    let check = || {
        for statement in &deepest {
            assert_eq!(
                read_all(&call, &mut execute(&call, statement).unwrap().unwrap(), 10).unwrap().len(),
                1
            );
        }
    };
    std::thread::scope(|scope| {
        std::thread::Builder::new().stack_size(1 << 20).spawn_scoped(scope, check).unwrap().join().unwrap()
    });
}

#[test]
fn a_long_insert_is_checked_whole_and_written_in_parts() {
    let (_folder, store) = open();
    let call = Call::new(&store);
    let columns = Vec::from_iter((0..99).map(|index| format!("s{index}"))).join(",");
    let rows = Vec::from_iter((0..3000).map(|time| format!("({time}{})", ",1".repeat(99)))).join(" , ");
    let insert =
        |last: &str| execute(&call, &format!("insert into root.d(time,{columns}) values {rows}, {last};"));
    assert_eq!(insert("(1, 2)").err().unwrap().code, Code::Semantic);
    assert_eq!(store.stats().series, 0);
    let refused = insert(&format!("(0, 'text'{})", ",2".repeat(98))).err().unwrap();
    assert!(refused.message.starts_with("refused 1 for wrong_type"), "{refused}");
    assert_eq!(store.stats().samples_written, 3001 * 99 - 1);
    let mut corrected = execute(&call, "select s98 from root.d where s98 = 2").unwrap().unwrap();
    assert_eq!(read_all(&call, &mut corrected, 10).unwrap().len(), 1);
}

#[test]
fn a_query_stops_at_its_deadline() {
    let (_folder, store) = open();
    let call = Call::new(&store);
    execute(&call, "insert into root.d(time, s) values (1, 1)").unwrap();
    let endless = "select count(s) from root.d group by ([0, 99999999), 1ms) having count(s) > 1";
    let mut rows = execute(&call, endless).unwrap().unwrap();
    let late = Call { deadline: Instant::now(), ..call };
    assert_eq!(rows.next_page(&late, 1).unwrap_err().code, Code::TimedOut);
}

#[test]
fn mangled_statements_never_panic() {
    let ((_folder, store), mut random) = (open(), fastrand::Rng::with_seed(6));
    let scripts = [
        include_str!("scripts/select.txt"),
        include_str!("scripts/aggregate.txt"),
        include_str!("scripts/refusals.txt"),
    ];
    let statements: Vec<_> =
        scripts.iter().flat_map(|it| it.lines()).filter_map(|line| line.strip_prefix("> ")).collect();
    let (call, mut answered) = (Call::new(&store), 0);
    statements.iter().for_each(|statement| _ = execute(&call, statement));
    let queries: Vec<Vec<_>> = (statements.iter().filter(|it| it.starts_with("select")))
        .map(|statement| statement.split_inclusive([' ', '(', '[', ',']).collect())
        .collect();
    let extremes = [
        "9223372036854775807,",
        "-9223372036854775808,",
        "NaN ",
        "null ",
        "9999999999999999y)",
        "炉 ",
        "`",
        "'",
    ];
    for _ in 0..10_000 {
        let mut words = random.choice(&queries).unwrap().clone();
        let (place, donor) = (random.usize(..words.len()), random.choice(&queries).unwrap());
        let source = if random.bool() { &donor[..] } else { &extremes };
        words[place] = random.choice(source).unwrap();
        if let Ok(Some(mut rows)) = execute(&call, &words.concat()) {
            answered += usize::from(rows.next_page(&call, 20).is_ok());
        }
    }
    assert!(answered > 300, "only {answered} were still valid");
}
