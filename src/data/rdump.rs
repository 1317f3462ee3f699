//! R's dump format: `name <- value`, as `dump` and `stan_rdump` write it. Arrays come in column-major order.

use super::scanner::{MAX_DEPTH, Scanner, excerpt};
use super::{Data, Error, Value};

/// The most elements that `a:b` and `double(n)` may make in one file, since they take memory but no text.
const MAX_GENERATED: usize = 50_000_000;

pub fn parse(scanner: &mut Scanner) -> Result<Data, Error> {
    let mut reader = Reader { scanner, generated: 0 };
    let mut data = Data::default();
    while reader.scanner.peek().is_some() {
        let start = reader.scanner.at;
        let name = reader.name()?;
        let scanner = &mut *reader.scanner;
        if name.is_empty() || !(scanner.eat(b'=') || scanner.eat(b'<') && scanner.eat(b'-')) {
            scanner.at = start;
            return Err(scanner.expected("JSON (`{\"name\": value}`) or R dump (`name <- value`)"));
        }
        if data.value(name).is_some() {
            scanner.at = start;
            return Err(scanner.error(&format!("`{}` is given twice", excerpt(name))));
        }
        let mut vector = Vector::default();
        let shape = reader.value(&mut vector, 0).map_err(|error| error.within(name, 0))?;
        data.insert(name, vector.into_value(shape));
        reader.scanner.eat(b';');
    }
    Ok(data)
}

#[derive(Default)]
struct Vector {
    numbers: Vec<f64>,
    /// The first element that is not a number: its position, and what it is.
    misfit: Option<(usize, String)>,
}

impl Vector {
    fn push_misfit(&mut self, what: impl FnOnce() -> String) {
        self.misfit.get_or_insert_with(|| (self.numbers.len(), what()));
        self.numbers.push(f64::NAN);
    }

    fn into_value(self, shape: Vec<usize>) -> Value {
        if let Some((mut position, what)) = self.misfit {
            let index = shape.iter().map(|&size| {
                let index = position % size.max(1);
                position /= size.max(1);
                (index + 1).to_string()
            });
            let index = index.collect::<Vec<_>>().join(",");
            return Value::Other(if shape.is_empty() { what } else { format!("{what} at [{index}]") });
        }
        if shape.len() < 2 || self.numbers.is_empty() {
            return Value::array(shape, self.numbers);
        }
        // Sizes of one do not change the order, and there may be very many.
        let sizes: Vec<usize> = shape.iter().rev().copied().filter(|&size| size > 1).collect();
        let source = |mut rest: usize| {
            sizes.iter().fold(0, |source, size| {
                let index = rest % size;
                rest /= size;
                source * size + index
            })
        };
        let values = (0..self.numbers.len()).map(|position| self.numbers[source(position)]).collect();
        Value::array(shape, values)
    }
}

struct Reader<'s, 'a> {
    scanner: &'s mut Scanner<'a>,
    generated: usize,
}

impl<'a> Reader<'_, 'a> {
    /// A name, bare or quoted; empty if there is none.
    fn name(&mut self) -> Result<&'a str, Error> {
        match self.scanner.peek() {
            Some(b'"' | b'\'' | b'`') => self.scanner.quoted().map(|quoted| &quoted[1..quoted.len() - 1]),
            _ => Ok(self
                .scanner
                .take_while(|byte| byte.is_ascii_alphanumeric() || b"._".contains(&byte) || !byte.is_ascii())),
        }
    }

    /// Takes `label =` if it comes next.
    fn label(&mut self) -> Result<Option<&'a str>, Error> {
        if matches!(self.scanner.peek(), Some(b'0'..=b'9' | b'-')) {
            return Ok(None);
        }
        let start = self.scanner.at;
        let name = self.name()?;
        if self.scanner.eat(b'=') {
            return Ok(Some(name));
        }
        self.scanner.at = start;
        Ok(None)
    }

    /// Appends a value's elements to `vector`, and returns its shape.
    fn value(&mut self, vector: &mut Vector, depth: usize) -> Result<Vec<usize>, Error> {
        if depth > MAX_DEPTH {
            return Err(self.scanner.error(&format!("nested more than {MAX_DEPTH} deep")));
        }
        if let Some(b'"' | b'\'') = self.scanner.peek() {
            let quoted = self.scanner.quoted()?;
            vector.push_misfit(|| format!("the text {}", excerpt(quoted)));
            return Ok(Vec::new());
        }
        if let Some(number) = self.number() {
            if self.scanner.eat(b':') {
                return self.range(number, vector);
            }
            vector.numbers.push(number);
            return Ok(Vec::new());
        }
        let start = self.scanner.at;
        match self.name()? {
            function if !function.is_empty() && self.scanner.eat(b'(') => {
                return self.call(function, vector, depth + 1);
            }
            "TRUE" | "T" => vector.numbers.push(1.0),
            "FALSE" | "F" => vector.numbers.push(0.0),
            "NULL" => return Ok(vec![0]),
            "NA" | "NA_integer_" | "NA_real_" | "NA_character_" => vector.push_misfit(|| "NA".into()),
            _ => {
                self.scanner.at = start;
                return Err(self.scanner.expected("a value"));
            }
        }
        Ok(Vec::new())
    }

    fn number(&mut self) -> Option<f64> {
        self.scanner.peek();
        let number = self.scanner.number()?;
        self.scanner.at += usize::from(self.scanner.text[self.scanner.at..].starts_with('L'));
        Some(number)
    }

    /// Allows for elements that the text does not spell out.
    fn generate(&mut self, count: f64) -> Result<usize, Error> {
        if count.fract() != 0.0 || count < 0.0 || count > (MAX_GENERATED - self.generated) as f64 {
            return Err(self.scanner.error(&format!("a length must be a whole number from 0 to {MAX_GENERATED}")));
        }
        self.generated += count as usize;
        Ok(count as usize)
    }

    fn range(&mut self, from: f64, vector: &mut Vector) -> Result<Vec<usize>, Error> {
        let to = self.number().ok_or_else(|| self.scanner.expected("the end of the range"))?;
        let count = self.generate((to - from).abs() + 1.0)?;
        vector.numbers.extend((0..count).map(|step| from + (step as f64).copysign(to - from)));
        Ok(vec![count])
    }

    /// A call, after its `(`.
    fn call(&mut self, function: &str, vector: &mut Vector, depth: usize) -> Result<Vec<usize>, Error> {
        let start = vector.numbers.len();
        match function {
            "structure" => return self.structure(vector, depth),
            "integer" | "double" | "numeric" | "logical" => {
                let length = self.number().unwrap_or(0.0);
                vector.numbers.resize(start + self.generate(length)?, 0.0);
                self.scanner.expect(b')')?;
            }
            "c" | "as.integer" | "as.double" | "as.numeric" => self.items(vector, depth)?,
            _ => {
                self.items(&mut Vector::default(), depth)?;
                vector.push_misfit(|| format!("R's `{}(...)`", excerpt(function)));
                return Ok(Vec::new());
            }
        }
        if function == "as.integer" {
            vector.numbers[start..].iter_mut().for_each(|number| *number = number.trunc());
        }
        Ok(vec![vector.numbers.len() - start])
    }

    fn items(&mut self, vector: &mut Vector, depth: usize) -> Result<(), Error> {
        let mut more = !self.scanner.eat(b')');
        while more {
            self.label()?;
            self.value(vector, depth)?;
            more = self.scanner.more(b')')?;
        }
        Ok(())
    }

    /// A vector with attributes, of which only the dimensions matter.
    fn structure(&mut self, vector: &mut Vector, depth: usize) -> Result<Vec<usize>, Error> {
        let start = vector.numbers.len();
        self.label()?;
        let mut shape = self.value(vector, depth)?;
        while self.scanner.more(b')')? {
            let label = self.label()?;
            let mut attribute = Vector::default();
            self.value(&mut attribute, depth)?;
            if matches!(label, Some(".Dim" | "dim")) {
                let sizes = attribute.numbers;
                let count = vector.numbers.len() - start;
                let whole = sizes.len() <= MAX_DEPTH && sizes.iter().all(|&size| f64::from(size as u32) == size);
                if !whole || sizes.iter().product::<f64>() != count as f64 {
                    return Err(self.scanner.error(&format!("the dimensions do not fit the {count} elements")));
                }
                shape = sizes.iter().map(|&size| size as usize).collect();
            }
        }
        Ok(shape)
    }
}
