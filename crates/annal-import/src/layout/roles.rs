//! Tells values from the columns that name, qualify or merely count rows.

use std::collections::HashSet;

use super::dates::is_word;
use super::header::{Header, is_time_name, split_type};
use super::{Group, Layout, ValueColumn, column_named};
use crate::error::{Result, unreadable};
use crate::number::approximate;
use crate::rows::{Cell, Row, at};
use crate::time::TimeReader;
use crate::vocabulary::{
    BRANCH, COUNTER, DESCRIPTION, DOUBT, IN_QUALITY, NAME, QUALITY, REMARK, UNIT, VALIDITY, VALUE, Words,
    boolean, failure, letters,
};
use crate::{Options, cells, quality};

/// What is done with a group's columns. Each step takes those that it understands out of `free`.
struct Roles<'a> {
    header: &'a Header,
    /// The letters of each column's name without its unit.
    stems: &'a [String],
    /// The rows that have this group's time.
    data: Vec<&'a Row<'a>>,
    free: Vec<usize>,
    left_out: &'a mut Vec<(usize, &'static str)>,
}

pub fn assign(layout: &mut Layout, header: &Header, data: &[&Row], options: &Options) -> Result<()> {
    let names: Vec<_> = header.names.iter().map(|name| Cell::Text(&**name)).collect();
    let given_keys = options.name_columns.iter().map(|wanted| {
        let found = column_named(wanted, &names).filter(|&column| column < header.width);
        found.ok_or_else(|| unreadable!("it has no column {wanted:?}, which --name-column asks for"))
    });
    let given_keys = given_keys.collect::<Result<Vec<_>>>()?;
    let times = layout.groups.iter().flat_map(|group| group.time.all());
    let taken: HashSet<_> =
        times.chain(layout.left_out.iter().map(|it| it.0)).chain(given_keys.iter().copied()).collect();
    let starts = layout.groups.iter().skip(1).filter_map(|group| group.time.all().min());
    let bounds: Vec<_> = [0].into_iter().chain(starts).chain([header.width]).collect();
    let is_paired = layout.groups.len() > 1;
    let stems: Vec<_> = (0..header.width).map(|column| letters(&header.name_and_unit(column).0)).collect();

    for (group, span) in layout.groups.iter_mut().zip(bounds.windows(2)) {
        let mut reader = TimeReader::new(&group.time);
        let data = data.iter().copied().filter(|row| reader.read(row).is_some()).collect();
        let free = (span[0]..span[1]).filter(|column| !taken.contains(column)).collect();
        let mut roles = Roles { header, stems: &stems, data, free, left_out: &mut layout.left_out };
        roles.drop_counters(group.time.main);
        let qualities = roles.take(|roles, column| roles.is_quality(column, options));
        group.doubt = roles.take(|roles, column| DOUBT.has(roles.name(column))).first().copied();
        group.keys = if given_keys.is_empty() { roles.take_keys(group) } else { given_keys.clone() };
        if !group.keys.is_empty() || roles.has_value_column() {
            group.unit = roles.take_named(UNIT).first().copied();
            group.description = roles.take_named(DESCRIPTION).first().copied();
        }
        roles.refuse_crowded_days(group)?;
        layout.notes.extend(roles.free.iter().filter(|&&column| roles.takes_turns(column)).map(|&column| {
            format!(
                "{:?} changes on most rows; if it says whose they are, give it as --name-column",
                header.title(column)
            )
        }));
        roles.make_values(group, is_paired);
        roles.pair_qualities(group, &qualities);
    }
    let named = || layout.groups.iter().flat_map(|group| &group.values);
    let columns: Vec<_> = named().filter_map(|value| Some((value.column, value.name.clone()?))).collect();
    let values =
        layout.groups.iter_mut().flat_map(|group| &mut group.values).filter(|value| value.name.is_some());
    values.zip(header.point_names(&columns)).for_each(|(value, name)| value.name = Some(name));

    Ok(())
}

impl<'a> Roles<'a> {
    fn name(&self, column: usize) -> &'a str {
        &self.header.names[column]
    }

    fn cells(&self, column: usize) -> impl Iterator<Item = Cell<&'a str>> + Clone {
        self.data.iter().map(move |row| at(row, column)).filter(|&cell| !cells::is_null(cell))
    }

    fn take(&mut self, test: impl Fn(&Self, usize) -> bool) -> Vec<usize> {
        let (taken, free) = self.free.iter().partition(|&&column| test(self, column));
        self.free = free;
        taken
    }

    fn take_named(&mut self, words: Words) -> Vec<usize> {
        self.take(|roles, column| {
            words.has(roles.name(column)) && roles.cells(column).all(|cell| approximate(cell).is_none())
        })
    }

    fn leave_out(&mut self, why: &'static str, test: impl Fn(&Self, usize) -> bool) {
        let columns = self.take(test);
        self.left_out.extend(columns.into_iter().map(|column| (column, why)));
    }

    fn is_value_column(&self, column: usize) -> bool {
        VALUE.has(&self.stems[column])
    }

    fn has_value_column(&self) -> bool {
        self.free.iter().any(|&column| self.is_value_column(column))
    }

    fn has_numbers(&self) -> bool {
        self.free.iter().any(|&column| self.cells(column).any(|cell| approximate(cell).is_some()))
    }

    /// Whether nearly every row has a word in it that is no failed reading.
    fn is_label(&self, column: usize) -> bool {
        let is_name = |&cell: &Cell<&str>| {
            is_word(cell) && failure(&cell.text()).is_none() && boolean(&cell.text()).is_none()
        };
        self.cells(column).take(20).any(|cell| is_name(&cell))
            && 10 * self.cells(column).filter(is_name).count() >= 9 * self.data.len()
    }

    fn drop_counters(&mut self, time: usize) {
        self.leave_out("a count of the rows", |roles, column| {
            let name = roles.name(column);
            let is_beside_time =
                column < time || roles.header.names_row.is_some() && column + 1 == roles.header.width;
            if !(COUNTER.has(name) || name == "#" || name.is_empty() && is_beside_time)
                || roles.free.len() < 2
            {
                return false;
            }
            let numbers =
                roles.data.iter().map(|row| approximate(at(row, column)).filter(|it| it.fract() == 0.0));
            let Some(numbers) = numbers.collect::<Option<Vec<_>>>() else { return false };
            let steps_of_one = numbers.windows(2).filter(|pair| (pair[1] - pair[0]).abs() == 1.0).count();
            let is_distinct =
                numbers.iter().map(|it| it.to_bits()).collect::<HashSet<_>>().len() == numbers.len();
            let is_surely_named = name == "#" || name.eq_ignore_ascii_case("record");
            is_surely_named
                || is_distinct
                    && (10 * (steps_of_one + 1) >= 9 * numbers.len()
                        || letters(name).len() > 2 && numbers.is_sorted()
                        || name.is_empty() && column == 0 && roles.header.names_row.is_some())
        });
    }

    /// The column whose name this one's holds, as `Flow Quality` does that of `Flow`.
    fn namesake(&self, column: usize, among: impl Iterator<Item = usize>) -> Option<usize> {
        let own = letters(self.name(column));
        let fits = |other: &usize| {
            let name = self.stems[*other].strip_suffix("value").unwrap_or(&self.stems[*other]);
            let rest = own.strip_prefix(name).or(own.strip_suffix(name));
            *other != column && !name.is_empty() && rest.is_some_and(|rest| QUALITY.has(rest))
        };
        among.filter(fits).min_by_key(|other| other.abs_diff(column))
    }

    fn is_quality(&self, column: usize, options: &Options) -> bool {
        let name = self.name(column);
        let stem = name.trim_end_matches(|it: char| !it.is_alphabetic());
        let is_bare = QUALITY.has(stem);
        let has_namesake = || self.namesake(column, self.free.iter().copied()).is_some();
        let is_called_so = is_bare
            || IN_QUALITY.occur_in(name)
            || name.to_lowercase().ends_with("qc")
            || name.to_lowercase().ends_with("_q");
        if !is_called_so || self.free.len() < 2 {
            return false;
        }
        let texts: HashSet<_> = self.cells(column).map(|cell| cell.text()).collect();
        let are_codes = self.cells(column).all(|cell| {
            cell.text().starts_with("0x") || approximate(cell).is_some_and(|code| code.fract() == 0.0)
        });
        let is_long = is_bare && self.has_value_column();
        // "Status", "Q" and "Air Quality" are as often points.
        let is_surely_named = is_bare
            && (letters(stem).len() > 6 || is_long || stem.eq_ignore_ascii_case("sts"))
            || letters(name).contains("qualit") && has_namesake();
        let is_spelled = |text: &str| {
            quality::of_word(text).is_some()
                || options.good_qualities.iter().any(|good| good.eq_ignore_ascii_case(text))
        };
        let says_good_or_bad = texts.iter().any(|text| {
            ["good", "bad", "uncertain"].iter().any(|word| letters(text).starts_with(word)) || *text == "192"
        });
        let is_read = if are_codes {
            texts.contains("192") && texts.len() < 16 && (is_bare || has_namesake())
        } else {
            says_good_or_bad && 2 * texts.iter().filter(|text| is_spelled(text)).count() >= texts.len()
        };
        let is_chosen = (is_bare || has_namesake())
            && texts
                .iter()
                .any(|text| options.good_qualities.iter().any(|good| good.eq_ignore_ascii_case(text)));
        is_read
            || is_chosen
            || is_long && letters(name).contains("qualit")
            || is_surely_named
                && (are_codes || VALIDITY.has(name) || texts.iter().all(|text| is_spelled(text)))
    }

    /// The number of rows that repeat both the time and the `keys` of an earlier one.
    fn repeats(&self, group: &Group, keys: &[usize]) -> usize {
        let columns = || group.time.all().chain(keys.iter().copied());
        let rows =
            self.data.iter().map(|row| columns().map(|column| at(row, column).text()).collect::<Vec<_>>());
        self.data.len() - rows.collect::<HashSet<_>>().len()
    }

    /// Days that each have many rows lack a column for the time of day that was not understood.
    fn refuse_crowded_days(&self, group: &Group) -> Result<()> {
        let mut reader = TimeReader::new(&group.time);
        let are_days =
            self.data.iter().filter_map(|row| reader.read(row).copied()).all(|time| time.clock == 0);
        if are_days && 2 * self.repeats(group, &group.keys) > self.data.len() {
            return Err(unreadable!(
                "most of its rows share a date, and none has a time of day that can be read; call a column of hours \"Hour\", or give one that tells them apart as --name-column"
            ));
        }
        Ok(())
    }

    /// Whether a few words come round again and again, as the names of devices that are polled in turn do.
    fn takes_turns(&self, column: usize) -> bool {
        let changes = || self.cells(column).zip(self.cells(column).skip(1)).filter(|(a, b)| a != b).count();
        let words = || self.cells(column).map(|cell| cell.text()).collect::<HashSet<_>>().len();
        self.is_label(column)
            && 10 * (changes() + 1) >= 9 * self.data.len()
            && 2 * words() <= self.data.len()
            && self.has_numbers()
    }

    fn take_keys(&mut self, group: &Group) -> Vec<usize> {
        let value = self.free.iter().copied().find(|&column| self.is_value_column(column));
        // With no header, a tag is known by its place before the time, or by being more than a word.
        let is_tag = |column: usize| {
            column < group.time.main
                || self.cells(column).all(|cell| !cell.text().chars().all(char::is_alphabetic))
        };
        let is_nameless_pair =
            self.header.names_row.is_none() && self.free.len() == 2 && is_tag(self.free[0]);
        let is_about_points =
            |name: &str| [UNIT, DESCRIPTION, REMARK, VALUE].iter().any(|words| words.has(name));
        let mut keys = self.take(|roles, column| {
            let name = roles.name(column);
            let is_id = value.is_some()
                && (NAME.has(name) || letters(name).ends_with("id"))
                && roles.cells(column).count() == roles.data.len();
            (is_id || (NAME.has(name) || BRANCH.has(name)) && roles.is_label(column))
                && !is_about_points(name)
                && roles.free.len() > 1
        });
        if keys.is_empty() {
            let before = value.or(self.free.last().copied().filter(|_| is_nameless_pair));
            keys = self.take(|roles, column| {
                Some(column) < before && !is_about_points(roles.name(column)) && roles.is_label(column)
            });
        }
        // Rows that share their time are told apart by some other column.
        let mut repeats = self.repeats(group, &keys);
        while 10 * repeats > self.data.len() && self.free.len() > 1 {
            let could_be = |&column: &usize| {
                let name = self.name(column);
                let is_id = NAME.has(name) || BRANCH.has(name) || letters(name).ends_with("id");
                let is_short = self.cells(column).map(|cell| cell.text()).collect::<HashSet<_>>().len()
                    < self.data.len();
                !is_about_points(name)
                    && (is_short || 2 * repeats >= self.data.len() && self.has_numbers())
                    && (is_id || self.is_label(column))
            };
            let tried = self
                .free
                .iter()
                .copied()
                .filter(could_be)
                .map(|column| (self.repeats(group, &[&keys[..], &[column]].concat()), column));
            let Some((fewer, column)) = tried.min().filter(|&(fewer, _)| 5 * fewer < 4 * repeats) else {
                break;
            };
            keys.extend(self.take(|_, other| other == column));
            repeats = fewer;
        }
        keys.sort_by_key(|&column| (NAME.has(self.name(column)), column));
        keys
    }

    fn make_values(&mut self, group: &mut Group, is_paired: bool) {
        let header = self.header;
        let value_in = |column: usize| {
            let (mut name, unit) = header.name_and_unit(column);
            if is_paired && name.is_empty() {
                name = Some(header.names[group.time.main].clone())
                    .filter(|name| !is_time_name(name))
                    .unwrap_or_default();
            } else if let Some((point, _)) =
                name.rsplit_once([' ', '.', '_']).filter(|(_, last)| is_paired && VALUE.has(last))
            {
                name = point.into();
            }
            let (name, kind) = split_type(&name);
            ValueColumn {
                column,
                name: Some(name.into()),
                kind,
                unit,
                description: header.description(column),
                ..ValueColumn::default()
            }
        };
        let mut values = Vec::new();
        if !group.keys.is_empty() {
            let is_nameless = self.free.len() == 1 && self.name(self.free[0]).is_empty();
            let mut columns = self.take(|roles, column| is_nameless || roles.is_value_column(column));
            columns.sort_by_key(|&column| VALUE.position(self.name(column)));
            if let [first, fallbacks @ ..] = &columns[..] {
                values.push(ValueColumn { name: None, fallbacks: fallbacks.to_vec(), ..value_in(*first) });
                self.leave_out("no measurement, beside the column of values", |roles, column| {
                    roles.name(column).starts_with("ww")
                        || !roles.cells(column).any(|cell| approximate(cell).is_some())
                });
            }
        }
        let is_constant = |&column: &usize| {
            self.cells(column).all(|cell| Some(cell) == self.cells(column).next()) && self.is_label(column)
        };
        let constants = self.free.iter().copied().filter(is_constant).collect();
        values.extend(self.free.iter().copied().map(value_in));
        (group.values, group.constants) = (values, constants);
    }

    /// A quality is that of its namesake, else of all values if the table has but one, else of the value before it.
    fn pair_qualities(&mut self, group: &mut Group, qualities: &[usize]) {
        let mut ranked = qualities.to_vec();
        ranked.sort_by_key(|&column| QUALITY.position(self.name(column)));
        let (first, last) =
            (group.values.iter().map(|it| it.column).min(), group.values.iter().map(|it| it.column).max());
        let is_shared = qualities.iter().all(|&column| Some(column) > last)
            || qualities.iter().all(|&column| Some(column) < first);
        let is_leading = qualities.iter().any(|&column| Some(column) < first);
        for column in ranked {
            let columns = group.values.iter().map(|value| value.column);
            let neighbour = if is_leading {
                columns.clone().filter(|&it| it > column).min()
            } else {
                columns.clone().filter(|&it| it < column).max()
            };
            let owner = self.namesake(column, columns).or(neighbour.filter(|_| !is_shared));
            let owners = group
                .values
                .iter_mut()
                .filter(|value| value.quality.is_none() && owner.is_none_or(|owner| owner == value.column));
            if owners.map(|value| value.quality = Some(column)).count() == 0 {
                self.left_out.push((column, "another quality"));
            }
        }
    }
}
