//! Stan's JSON, which departs from the standard: `NaN` and `Inf` may be bare, and a duplicate key is an error.
//!
//! Numbers go straight into one flat vector for each variable.

use std::collections::BTreeMap;

use super::scanner::{MAX_DEPTH, Scanner, excerpt};
use super::{Data, Error, Value};

pub fn parse(scanner: &mut Scanner) -> Result<Data, Error> {
    let variables = object(scanner, 0)?;
    if scanner.peek().is_some() {
        return Err(scanner.expected("the end of the file"));
    }
    Ok(Data { variables })
}

fn object(scanner: &mut Scanner, depth: usize) -> Result<BTreeMap<String, Value>, Error> {
    scanner.expect(b'{')?;
    let mut members = BTreeMap::new();
    let mut more = !scanner.eat(b'}');
    while more {
        if scanner.peek() != Some(b'"') {
            return Err(scanner.expected("a name in double quotes"));
        }
        let start = scanner.at;
        let key: String =
            serde_json::from_str(scanner.quoted()?).map_err(|_| scanner.error("this name is not valid JSON"))?;
        if members.contains_key(&key) {
            scanner.at = start;
            return Err(scanner.error(&format!("`{}` is given twice", excerpt(&key))));
        }
        scanner.expect(b':')?;
        let mut numbers = Vec::with_capacity(likely_count(scanner));
        let value = match item(scanner, &mut numbers, depth + 1).map_err(|error| error.within(&key, depth))? {
            Item::Numbers(shape) => Value::array(shape, numbers),
            Item::Other(value) => value,
        };
        members.insert(key, value);
        more = scanner.more(b'}')?;
    }
    Ok(members)
}

/// How many numbers an array that starts here has, if it has nothing else. A vector that grew would be copied.
fn likely_count(scanner: &mut Scanner) -> usize {
    if scanner.peek() != Some(b'[') {
        return 0;
    }
    let rest = &scanner.text[scanner.at..];
    let numbers = &rest.as_bytes()[..rest.find('"').unwrap_or(rest.len())];
    // Each number takes two bytes, with its comma.
    (1 + numbers.iter().filter(|&&byte| byte == b',').count()).min(numbers.len() / 2)
}

enum Item {
    /// A rectangular array of this shape, whose elements have been appended to the numbers.
    Numbers(Vec<usize>),
    Other(Value),
}

#[inline]
fn item(scanner: &mut Scanner, numbers: &mut Vec<f64>, depth: usize) -> Result<Item, Error> {
    let other = |what: String| Ok(Item::Other(Value::Other(what)));
    let number = match scanner.peek() {
        Some(b'[' | b'{') if depth > MAX_DEPTH => {
            return Err(scanner.error(&format!("nested more than {MAX_DEPTH} deep")));
        }
        Some(b'[') => return array(scanner, numbers, depth),
        Some(b'{') => return Ok(Item::Other(Value::from_fields(object(scanner, depth)?))),
        Some(b'"') => {
            let quoted = scanner.quoted()?;
            match quoted.trim_matches('"').parse() {
                Ok(special) if !quoted.contains(|character: char| character.is_ascii_digit()) => special,
                _ => return other(format!("the text {}", excerpt(quoted))),
            }
        }
        _ => match scanner.number() {
            Some(number) => number,
            None => match scanner.take_while(|byte| byte.is_ascii_alphabetic()) {
                "true" => 1.0,
                "false" => 0.0,
                "null" => return other("null".into()),
                word => {
                    scanner.at -= word.len();
                    return Err(scanner.expected("a value"));
                }
            },
        },
    };
    numbers.push(number);
    Ok(Item::Numbers(Vec::new()))
}

fn array(scanner: &mut Scanner, numbers: &mut Vec<f64>, depth: usize) -> Result<Item, Error> {
    scanner.at += 1;
    let start = numbers.len();
    // While the items are numbers of one shape, `list` stays empty and `count` grows.
    let mut count = 0;
    let mut shape = Vec::new();
    let mut list = Vec::new();
    let mut more = !scanner.eat(b']');
    while more && let Some(number) = scanner.peek().and_then(|_| scanner.number()) {
        numbers.push(number);
        count += 1;
        more = scanner.more(b']')?;
    }
    while more {
        let before = numbers.len();
        match item(scanner, numbers, depth + 1)? {
            Item::Numbers(next) if list.is_empty() && (count == 0 || next.iter().eq(&shape)) => {
                count += 1;
                shape = next;
            }
            misfit => {
                let value = match misfit {
                    Item::Numbers(shape) => Value::array(shape, numbers.split_off(before)),
                    Item::Other(value) => value,
                };
                let earlier = numbers.split_off(start);
                let size = earlier.len() / count.max(1);
                list.extend(
                    (0..count).map(|index| Value::array(shape.clone(), earlier[index * size..][..size].to_vec())),
                );
                list.push(value);
                count = 0;
            }
        }
        more = scanner.more(b']')?;
    }
    shape.insert(0, count);
    Ok(if list.is_empty() { Item::Numbers(shape) } else { Item::Other(Value::List(list)) })
}
