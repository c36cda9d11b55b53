//! The grammar. Each token takes the white space after it, and no rule reads a nested part twice.

use std::borrow::Cow;
use std::collections::BTreeMap;

use annal_model::{PathPattern, TreePath};
use annal_store::Keep;

use super::ast::*;
use super::state::State;
use super::time::{Span, instant, is_time_word};
use crate::error::Code;
use crate::insert::check_row;
use crate::literal::Literal;
use crate::schema::{Definition, is_lossless_property};
use crate::types::DataType;

peg::parser! {
    pub(super) grammar sql(state: &State<'_>) for str {
        pub rule statement() -> Statement<'input>
            = _ statement:(select() / show() / insert() / delete() / create() / set_ttl() / flush() / other())
              t(";")? end() { statement }

        pub rule is_insert() = _ k("INSERT") [_]*

        // Tokens.

        rule _ = quiet!{ ([c if c.is_whitespace()] / "/*" (!"*/" [_])* "*/" / "-- " [^'\n']*)* }
        rule end() = quiet!{ ![_] } / expected!("the end of the statement")
        rule at() -> usize = at:position!() { at }
        rule letter() = [c if c.is_alphanumeric() || matches!(c, '_' | '\u{2e80}'..='\u{9fff}')]
        rule digit() = ['0'..='9']
        rule word() -> &'input str = word:quiet!{ $(letter()+) } _ { word }
        rule keyword(wanted: &'static str) = word:$(letter()+) !['.'] {?
            if word.eq_ignore_ascii_case(wanted) { Ok(()) } else { Err(wanted) }
        }
        rule k(wanted: &'static str) -> () = quiet!{ keyword(wanted) } _ {} / expected!(wanted)
        rule t(sign: &'static str) = quiet!{ [c if sign.starts_with(c)] } _ / expected!(sign)
        rule list<T>(each: rule<T>) -> Vec<T> = each() ++ t(",")
        rule bracketed<T>(each: rule<T>) -> Vec<T> = t("(") items:(each() ++ t(",")) t(")") { items }
        rule count() -> usize = digits:quiet!{ $(digit()+) } _ {? digits.parse().or(Err("a smaller number")) }
            / expected!("a whole number")
        rule refuse(what: &str) = at:at() {? state.unsupported(at, what) }
        /// Refuses what starts with `start`, as `what`.
        rule lacks<T>(start: rule<T>, what: &str) = quiet!{ (&start() refuse(what))? }

        // Paths. The model reads their nodes; here they are only told from what follows.

        rule quoted() = "`" ("``" / [^'`'])* "`"
        rule name() = letter()+ / quoted()
        rule spelled_path() -> &'input str
            = path:quiet!{ $(keyword("root") / "root" ("." (name() / "*")+)+) } _ { path }
            / expected!("a path that starts with root")
        rule pattern() -> PathPattern = at:at() text:spelled_path() {? state.check(Code::IllegalPath, at, text.parse()) }
        rule path() -> TreePath = at:at() text:spelled_path() {? state.check(Code::IllegalPath, at, text.parse()) }
        rule node() -> &'input str = name:quiet!{ $(name()) } _ { name } / expected!("a name")

        rule reserved() = keyword("from") / keyword("as") / keyword("into") / keyword("where") / keyword("and")
            / keyword("or") / keyword("not") / keyword("is") / keyword("in") / keyword("between")
            / keyword("like") / keyword("regexp") / keyword("select")
        /// In `a*b` and `a* 2` the star multiplies; in `a*, b` and `a* > 2` it is a wildcard.
        rule last_star() = "*" !['-' | '+'] !(_ !reserved() (name() / "(" / "." digit()))
        rule step() = "**" / "*" (!reserved() name() last_star()?)? / name() last_star()?
        rule series() -> Expr = at:at() text:quiet!{ $(!reserved() step() ++ ".") } _ {?
            let is_full = text.starts_with("root.");
            let pattern = if is_full { text.parse() } else { format!("root.{text}").parse::<PathPattern>() };
            let steps = state.check(Code::IllegalPath, at, pattern)?.steps().to_vec();
            Ok(Expr::leaf(at, Op::Path { is_full, steps }))
        }

        // Times and other literals.

        rule two() -> i16 = digits:$(digit()*<1,2>) {? digits.parse().or(Err("digits")) }
        rule date() -> [i16; 3] = year:$(digit()*<4>) ['-' | '/' | '.'] month:two() ['-' | '/' | '.'] day:two()
            {? Ok([year.parse().or(Err("a year"))?, month, day]) }
        rule clock() -> ([i16; 3], &'input str, Option<i32>)
            = ['T' | 't' | ' '] hour:two() ":" minute:two() second:(":" it:two() { it })?
              fraction:("." it:$(digit()+) { it })? offset:offset()?
              { ([hour, minute, second.unwrap_or_default()], fraction.unwrap_or_default(), offset) }
        rule offset() -> i32 = ['Z' | 'z'] { 0 }
            / sign:['+' | '-'] hours:two() ":" minutes:two()
              { (i32::from(hours) * 60 + i32::from(minutes)) * if sign == '-' { -60 } else { 60 } }
        rule moment() -> i64 = k("now") t("(") t(")") { state.now_millis }
            / at:at() date:date() clock:clock()? _ {?
                let (clock, fraction, offset) = clock.unwrap_or_default();
                state.check(Code::Semantic, at, instant(date, clock, fraction, offset, state.zone))
            }
        rule unit() = ['m' | 'M'] ['o' | 'O' | 's' | 'S']? / ['u' | 'U' | 'n' | 'N'] ['s' | 'S']
            / ['y' | 'Y' | 'w' | 'W' | 'd' | 'D' | 'h' | 'H' | 's' | 'S']
        rule units() -> (i64, &'input str)
            = count:$(digit()+) unit:$(unit()) {? Ok((count.parse().or(Err("a shorter duration"))?, unit)) }
        rule duration() -> Span = parts:quiet!{ parts:units()+ !letter() { parts } } _ { Span::of(&parts) }
            / expected!("a duration such as 10s")
        rule shift() -> Span = t("+") span:duration() { span } / t("-") span:duration() { span.times(-1) }
        rule shifted_millis() -> i64 = digits:$(digit()+) _ &shift() {? digits.parse().or(Err("a time within 64 bits")) }
        rule dated() -> i64 = start:quiet!{ moment() / shifted_millis() } shifts:shift()*
            { shifts.into_iter().fold(start, |millis, span| span.after(millis, state.zone)) }
        rule time() -> i64 = dated()
            / digits:quiet!{ $(['+' | '-']? digit()+) } _ {? digits.parse().or(Err("a time within 64 bits")) }
            / expected!("a time")

        rule number() = ['+' | '-']? (digit()+ ("." digit()*)? / "." digit()+) (['e' | 'E'] ['+' | '-']? digit()+)?
        rule string() -> Cow<'input, str>
            = text:quiet!{ inside('\'', "''") / inside('"', "\"\"") } _ { text } / expected!("text in quotes")
        rule inside(quote: char, doubled: &str) -> Cow<'input, str>
            = [c if c == quote] text:$(([c if c == quote]*<2> / [c if c != quote])*) [c if c == quote]
              { if text.contains(quote) { text.replace(doubled, &doubled[1..]).into() } else { text.into() } }
        rule literal() -> Literal<'input> = quiet!{
            millis:dated() { Literal::Bare(millis.to_string().into()) }
            / text:$(number() !letter() !"." / keyword("true") / keyword("false")) _ { Literal::Bare(text.into()) }
            / k("NaN") { Literal::Bare("NaN".into()) }
            / k("null") { Literal::Null }
            / text:string() { Literal::Text(text) }
            / at:at() ['X' | 'x'] digits:string()
              {? state.check(Code::Syntax, at, hex::decode(&*digits)).map(Literal::Bytes) }
        } / expected!("a value")
        rule constant() -> Expr = at:at() value:literal() { Expr::leaf(at, Op::Literal(value.into_owned())) }
        /// A name or a value, as an alias or a tag may be.
        rule label() -> String = text:string() { text.into_owned() }
            / text:quiet!{ $(quoted()) } _ { text[1..text.len() - 1].replace("``", "`") }
            / text:quiet!{ $(number() !letter() / letter()+) } _ { text.to_owned() }
            / expected!("a name")

        // Expressions.

        rule enter() = at:at() {? state.enter(at) }
        rule nested<T>(inner: rule<T>) -> T = enter() found:inner()? {? state.leave(); found.ok_or("an expression") }
        rule expr() -> Expr = terms:(conjunction() ++ (k("OR") / quiet!{ "|"*<1,2> _ }))
            {? state.join(Operator::Or, terms) }
        rule conjunction() -> Expr = terms:(negation() ++ and()) {? state.join(Operator::And, terms) }
        rule and() = k("AND") / quiet!{ "&"*<1,2> _ }
        rule not() -> () = quiet!{ k("NOT") / "!" !"=" _ {} }
        rule negation() -> Expr
            = at:at() not() inner:nested(<negation()>) {? state.apply(at, Operator::Not, vec![inner]) }
            / subject:sum() at:at() test:test()? {?
                let Some((is_negated, operator, mut args)) = test else { return Ok(subject) };
                args.insert(0, subject);
                let tested = state.apply(at, operator, args)?;
                if is_negated { state.apply(at, Operator::Not, vec![tested]) } else { Ok(tested) }
            }
        rule test() -> (bool, Operator, Vec<Expr>)
            = comparison:comparison() other:sum() { (false, Operator::Compare(comparison), vec![other]) }
            / quiet!{ k("IS") } not:not()? k("NULL") { (not.is_some(), Operator::IsNull, vec![]) }
            / not:not()? test:named_test() { (not.is_some(), test.0, test.1) }
        rule named_test() -> (Operator, Vec<Expr>)
            = quiet!{ k("BETWEEN") } low:sum() and() high:sum() { (Operator::Between, vec![low, high]) }
            / quiet!{ k("IN") } values:bracketed(<constant()>) { (Operator::In, values) }
            / quiet!{ k("LIKE") } at:at() text:string() lacks(<k("ESCAPE")>, "ESCAPE")
              {? Ok((state.like(at, &text)?, vec![])) }
            / quiet!{ k("REGEXP") } at:at() text:string()
              {? Ok((state.matches(at, &text, format!("REGEXP '{text}'"))?, vec![])) }
        rule comparison() -> Comparison = symbol:quiet!{ $("<=" / ">=" / "<>" / "!=" / "==" / ['<' | '>' | '=']) } _ {
            let has = |sign| symbol == "!=" || symbol.contains(sign);
            Comparison { less: has('<'), equal: symbol != "!=" && has('='), greater: has('>') }
        } / expected!("an operator")
        rule sum() -> Expr = first:product() rest:(at:at() op:plus() right:product() { (at, op, right) })*
            {? state.chain(first, rest) }
        rule product() -> Expr = first:signed() rest:(at:at() op:times() right:signed() { (at, op, right) })*
            {? state.chain(first, rest) }
        rule plus() -> Operator
            = op:quiet!{ "+" { Arithmetic::Add } / "-" { Arithmetic::Subtract } } _ { Operator::Arithmetic(op) }
        rule times() -> Operator
            = op:quiet!{ "*" { Arithmetic::Multiply } / "/" { Arithmetic::Divide } / "%" { Arithmetic::Remainder } } _
              { Operator::Arithmetic(op) }
        rule signed() -> Expr = quiet!{ constant() }
            / at:at() quiet!{ t("-") } inner:nested(<signed()>) {? state.apply(at, Operator::Negate, vec![inner]) }
            / quiet!{ t("+") } inner:nested(<signed()>) { inner }
            / quiet!{ t("(") } lacks(<k("SELECT")>, "a subquery") inner:nested(<expr()>) t(")") { inner }
            / at:at() quiet!{ k("time") / k("timestamp") } { Expr::leaf(at, Op::Apply(Operator::Time)) }
            / quiet!{ &(word() "(") } call:call() { call }
            / lacks(<k("CASE") (k("WHEN") / word() k("WHEN"))>, "CASE") lacks(<k("DISTINCT") !reserved() name()>, "DISTINCT")
              lacks(<k("__endTime")>, "__endTime") no_stray_duration() series:series() { series }
            / expected!("an expression")
        /// Read as the name of a series that does not exist, it would leave the result empty.
        rule no_stray_duration() = quiet!{ (at:at() text:$((digit()+ time_word())+) !letter() !"." {?
            let cause = "a duration follows a time and + or -, and its units are y mo w d h m s ms us ns";
            state.refuse::<()>(Code::Syntax, at, format!("{text} cannot stand here: {cause}"))
        })? }
        rule time_word() = word:$(['a'..='z' | 'A'..='Z']+) {? is_time_word(word).then_some(()).ok_or("a unit") }
        rule call() -> Expr
            = at:at() k("CAST") t("(") inner:nested(<expr()>) k("AS") to:data_type() t(")")
              {? state.apply(at, Operator::Cast(to), vec![inner]) }
            / !k("CAST") at:at() function:function() t("(") inner:nested(<expr()>) t(")")
              {? state.node(at, function, vec![inner]) }
        rule function() -> Op = at:at() name:word() {?
            let function = Function::named(name).map(|function| Op::Aggregate(function, name.into()));
            function.map_or_else(|| state.unsupported(at, format!("the function {name}")), Ok)
        }
        rule data_type() -> DataType = at:at() name:label() {?
            DataType::named(&name).map_or_else(|| state.unsupported(at, format!("the data type {name}")), Ok)
        }

        // SELECT.

        rule select() -> Statement<'input>
            = k("SELECT") last:(quiet!{ k("LAST") !reserved() !"," })? items:list(<item()>)
              lacks(<k("INTO")>, "SELECT INTO") k("FROM") lacks(<"(">, "a subquery") from:list(<pattern()>)
              filter:filter()? groups:(k("GROUP") k("BY") it:list(<group()>) { it })?
              having:(k("HAVING") it:expr() { it })?
              early:fill()? order:order()? late:fill()? slices:slices() by_device:align()?
              lacks(<k("DISABLE")>, "DISABLE ALIGN") lacks(<k("WITHOUT")>, "WITHOUT NULL") {?
                let (order, fill) = (order.unwrap_or_default(), late.or(early));
                let mut select = Select { items, from, filter, having, order, fill, ..Select::default() };
                (select.is_last, select.by_device) = (last.is_some(), by_device.flatten());
                (select.rows, select.columns) = slices;
                for (at, windows, levels) in groups.unwrap_or_default() {
                    if select.windows.and(windows).is_some() || select.levels.is_some() && levels.is_some() {
                        return state.refuse(Code::Semantic, at, "GROUP BY has this kind of group twice");
                    }
                    select.windows = select.windows.or(windows);
                    select.levels = select.levels.or(levels.map(|levels| (at, levels)));
                }
                Ok(Statement::Select(Box::new(select)))
            }
        rule item() -> Item = expr:expr() alias:(k("AS") it:label() { it })? { Item { expr, alias } }
        rule filter() -> Expr = k("WHERE") filter:expr() { filter }
        rule group() -> (usize, Option<GroupByTime>, Option<Vec<usize>>)
            = at:at() k("LEVEL") t("=") levels:list(<count()>) { (at, None, Some(levels)) }
            / at:at() k("TIME")? t("(") lacks(<duration()>, "GROUP BY without a time range") range:range() t(",")
              length:duration() step:(t(",") it:duration() { it })? t(")") {
                let ((start_millis, end_millis, is_left_open), step) = (range, step.unwrap_or(length));
                (at, Some(GroupByTime { at, start_millis, end_millis, is_left_open, length, step }), None)
            }
            / at:at() !k("LEVEL") !k("TIME") kind:word() {? state.unsupported(at, format!("GROUP BY {kind}")) }
        rule range() -> (i64, i64, bool) = t("[") start:time() t(",") end:time() t(")") { (start, end, false) }
            / t("(") start:time() t(",") end:time() t("]") { (start, end, true) }
        rule order() -> Vec<SortKey> = k("ORDER") k("BY") keys:list(<sort_key()>) { keys }
        rule sort_key() -> SortKey
            = at:at() field:field() is_descending:(k("DESC") { true } / k("ASC")? { false })
              { SortKey { at, field, is_descending } }
        rule field() -> Field = (k("TIME") / quiet!{ k("TIMESTAMP") }) { Field::Time } / k("DEVICE") { Field::Device }
            / k("TIMESERIES") { Field::Timeseries } / k("VALUE") { Field::Value } / k("DATATYPE") { Field::DataType }
            / at:at() &[_] {? state.unsupported(at, "ORDER BY an expression") }
        rule fill() -> (usize, Fill) = at:at() k("FILL") t("(") fill:filling() t(")") { (at, fill) }
        rule filling() -> Fill = k("PREVIOUS") max_age:(t(",") it:duration() { it })? { Fill::Previous { max_age } }
            / k("LINEAR") { Fill::Linear }
            / value:literal() { Fill::Constant(value.into_owned()) }
        rule slice(limit: &'static str, offset: &'static str) -> Slice
            = k(limit) most:count() skip:(k(offset) it:count() { it })?
              { Slice { offset: skip.unwrap_or_default(), limit: Some(most) } }
            / k(offset) skip:count() most:(k(limit) it:count() { it })? { Slice { offset: skip, limit: most } }
        rule rows() -> Slice = slice("LIMIT", "OFFSET")
        rule columns() -> Slice = slice("SLIMIT", "SOFFSET")
        rule slices() -> (Slice, Slice) = columns:columns() rows:rows()? { (rows.unwrap_or_default(), columns) }
            / rows:rows()? columns:columns()? { (rows.unwrap_or_default(), columns.unwrap_or_default()) }
        rule align() -> Option<usize> = at:at() k("ALIGN") k("BY") by:(k("DEVICE") { Some(at) } / k("TIME") { None }) { by }

        // SHOW and COUNT.

        rule show() -> Statement<'input>
            = is_count:(k("SHOW") { false } / k("COUNT") { true }) shown:shown(is_count) rows:rows()? {
                let (subject, pattern, search) = shown;
                Statement::Show(Show { subject, pattern, is_count, search, rows: rows.unwrap_or_default() })
            }
        rule shown(is_count: bool) -> (Subject, Option<PathPattern>, Option<Search>)
            = k("TIMESERIES") pattern:pattern()? search:search(<k("TIMESERIES")>)?
              level:(when(is_count) k("GROUP") k("BY") k("LEVEL") t("=") it:count() { it })?
              { (level.map_or(Subject::Timeseries, Subject::TimeseriesByLevel), pattern, search) }
            / k("DEVICES") pattern:pattern()? with:(k("WITH") database())? search:search(<k("DEVICE")>)?
              { (Subject::Devices { with_database: with.is_some() }, pattern, search) }
            / (k("DATABASES") / storage_group()) lacks(<k("DETAILS")>, "SHOW DATABASES DETAILS") pattern:pattern()?
              { (Subject::Databases, pattern, None) }
            / when(!is_count) k("CHILD") subject:(k("PATHS") { Subject::ChildPaths } / k("NODES") { Subject::ChildNodes })
              pattern:pattern()? { (subject, pattern, None) }
            / when(!is_count) pattern:(k("ALL") k("TTL") { None } / k("TTL") k("ON") it:pattern() { Some(it) })
              { (Subject::Ttl, pattern, None) }
            / when(!is_count) k("VERSION") { (Subject::Version, None, None) }
            / when(!is_count) quiet!{ k("DATANODES") / k("AVAILABLE") k("URLS") } { (Subject::Servers, None, None) }
        rule when(holds: bool) = quiet!{ {? if holds { Ok(()) } else { Err("") } } }
        rule storage_group() = quiet!{ k("STORAGE") } k("GROUP")
        rule database() = k("DATABASE") / storage_group()
        rule search(whole: rule<()>) -> Search = k("WHERE") search:(
            whole() k("CONTAINS") text:label() { Search { tag: None, text, is_whole: false } }
            / k("TAGS") t("(") tag:label() t(")") is_whole:(t("=") { true } / k("CONTAINS") { false }) text:label()
              { Search { tag: Some(tag), text, is_whole } }
            / at:at() !whole() !k("TAGS") by:word() {? state.unsupported(at, format!("a search by {by}")) }
        ) { search }

        // Changes.

        rule insert() -> Statement<'input>
            = k("INSERT") k("INTO") device:spelled_path() columns:bracketed(<counted(<node()>)>) k("ALIGNED")?
              k("VALUES") rows:$(checked_row(&columns, true) (t(",") checked_row(&columns, false))*)
              { Statement::Insert(Values { device, columns, now_millis: state.now_millis, rows }) }
        rule checked_row(columns: &[&str], is_first: bool) = at:at() row:bracketed(<counted(<cell()>)>)
            {? state.check(Code::Semantic, at, check_row(columns, &row, is_first)) }
        /// Most are plain numbers, which need not be tried as dates.
        rule cell() -> Literal<'input> = text:quiet!{ text:$(number()) &[',' | ')'] { text } } { Literal::Bare(text.into()) }
            / literal()
        /// The first rows, and where the others start.
        #[no_eof]
        pub rule first_rows(most: usize) -> (Vec<Vec<Literal<'input>>>, usize)
            = rows:(row:bracketed(<cell()>) t(",")? { row })*<, {most}> end:at() { (rows, end) }
        rule counted<T>(each: rule<T>) -> T = at:at() it:each() {? state.count_value(at).map(|()| it) }
        rule delete() -> Statement<'input>
            = k("DELETE") k("FROM") patterns:list(<pattern()>) filter:filter()? { Statement::Delete { patterns, filter } }
            / drop() k("TIMESERIES") lacks(<k("OF")>, "a template") patterns:list(<pattern()>) { Statement::DropSeries(patterns) }
            / drop() database() patterns:list(<pattern()>) { Statement::DropDatabases(patterns) }
        rule drop() = k("DELETE") / k("DROP")
        rule create() -> Statement<'input>
            = (k("CREATE") database() / quiet!{ k("SET") } storage_group() k("TO")) path:path()
              keep:(k("WITH") k("TTL") t("=") it:ttl() { it })?
              lacks(<k("WITH") {} / t(",") {}>, "a property of a database other than TTL") { Statement::CreateDatabase(path, keep) }
            / k("CREATE") k("TIMESERIES") lacks(<k("OF") / k("USING")>, "a template") path:spelled_path() definition:definition()
              { Statement::CreateSeries(vec![Definition { path: path.to_owned(), ..definition }]) }
            / k("CREATE") k("ALIGNED") k("TIMESERIES") device:spelled_path()
              members:bracketed(<name:node() definition:definition() { Definition { path: format!("{device}.{name}"), ..definition } }>)
              { Statement::CreateSeries(members) }
        rule definition() -> Definition
            = alias:(t("(") it:label() t(")") { it })? k("WITH")? (k("DATATYPE") t("="))? data_type:data_type() property()*
              tags:pairs("TAGS") attributes:pairs("ATTRIBUTES")
              { Definition { path: String::new(), data_type, alias, tags, attributes } }
        /// These choose among IoTDB's encodings, which change no value.
        rule property() = t(",")? (k("ENCODING") / k("COMPRESSOR") / quiet!{ k("COMPRESSION") }) t("=") label()
            / quiet!{ t(",")? name:label() when(is_lossless_property(&name)) t("=") label() }
            / quiet!{ t(",")? at:at() name:label() t("=") {? state.unsupported(at, format!("the property {name}")) } }
        rule pairs(kind: &'static str) -> BTreeMap<String, String>
            = pairs:(k(kind) it:bracketed(<key:label() t("=") value:label() { (key, value) }>) { it })?
              { pairs.into_iter().flatten().collect() }
        rule set_ttl() -> Statement<'input>
            = quiet!{ k("SET") } k("TTL") k("TO") pattern:pattern() keep:ttl() { Statement::SetTtl(pattern, Some(keep)) }
            / quiet!{ k("UNSET") } k("TTL") (k("FROM") / k("TO")) pattern:pattern() { Statement::SetTtl(pattern, None) }
        rule ttl() -> Keep = k("INF") { Keep::Forever } / millis:count() { crate::ttl::of_millis(millis as u64) }
        rule flush() -> Statement<'input>
            = k("FLUSH") quiet!{ pattern() ** t(",") (k("true") / k("false"))? (k("ON") word())? } { Statement::Flush }

        /// IoTDB's other statements. Those above that went wrong further on keep their own error.
        rule other() -> Statement<'input> = at:at() words:quiet!{ $(
            (k("SHOW") / k("COUNT") / k("CREATE") / drop() / k("SET")) !known_object() word()
            / (k("ALTER") / k("UNSET") !k("TTL") / k("LIST") / k("START") / k("STOP") / k("KILL") / k("CLEAR")) word()?
            / k("GRANT") / k("REVOKE") / k("LOAD") / k("UNLOAD") / k("REMOVE") / k("EXPLAIN") / k("MERGE") / k("USE")
            / k("SETTLE") / k("CALL") / k("UPDATE") / k("MIGRATE") / k("DEACTIVATE") / k("TRACING") / k("DESCRIBE")
        ) } {? state.unsupported(at, words.split_whitespace().collect::<Vec<_>>().join(" ").to_uppercase()) }
        rule known_object() = k("TIMESERIES") / k("DEVICES") / k("DATABASES") / k("DATABASE") / k("STORAGE")
            / k("TTL") / k("CHILD") / k("FROM") / k("ALIGNED")
    }
}
