//! The JSON and R dump readers, and how values are fitted to declarations.

use gpu_hmc::internals::data::Declared::{self, Int, Real, Tuple};
use gpu_hmc::internals::data::{Data, Typed};

fn get(text: impl AsRef<[u8]>, declared: &Declared) -> Result<Typed, String> {
    Data::parse("test", text.as_ref()).and_then(|data| data.get("x", declared)).map_err(|error| error.to_string())
}

fn reals(values: &[f64]) -> Typed {
    Typed::Real(values.to_vec().into())
}

#[test]
fn both_formats_give_elements_row_by_row() {
    for text in [
        r#"{"x": [[[1, 2], [3, 4], [5, 6]], [[7, 8], [9, 10], [11, 12]]]}"#,
        "x <- structure(c(1, 7, 3, 9, 5, 11, 2, 8, 4, 10, 6, 12), .Dim = c(2, 3, 2))",
        "\"x\" <-\r\nstructure(c(1L, 7L, 3, 9, 5, 11, 2, 8, 4, 10, 6, 12), dim = c(2:3, 2L),\r\n\
         dimnames = list(NULL, c(\"a\", \"b\", \"c\"), NULL)) # note\r\n",
    ] {
        assert_eq!(get(text, &Int(vec![2, 3, 2])), Ok(Typed::Int((1..=12).collect())), "{text}");
    }
}

#[test]
fn what_r_and_python_write_is_accepted_where_it_can_mean_one_thing() {
    let infinity = f64::INFINITY;
    for (text, declared, expected) in [
        (r#"{"x": [1.0, 1e3, true, false, -0]}"#, Int(vec![5]), Typed::Int(vec![1, 1000, 1, 0, 0])),
        (
            r#"{"x": [Inf, "-Inf", "Infinity", -Infinity]}"#,
            Real(vec![4]),
            reals(&[infinity, -infinity, infinity, -infinity]),
        ),
        (r#"{"x": 2}"#, Real(vec![1]), reals(&[2.0])),
        (r#"{"x": [2]}"#, Real(vec![]), reals(&[2.0])),
        (r#"{"x": []}"#, Real(vec![3, 0, 2]), reals(&[])),
        (r#"{"x": [[], []]}"#, Real(vec![2, 0]), reals(&[])),
        ("{}", Int(vec![0]), Typed::Int(vec![])),
        (r#"{"a": [null, "\"", {"b": [1, [2]]}], "\u0078": 1}"#, Int(vec![]), Typed::Int(vec![1])),
        ("x <- c(3:1, -1:0, TRUE)", Int(vec![6]), Typed::Int(vec![3, 2, 1, -1, 0, 1])),
        ("x = c(a = 1.5e-3, b = -Inf); y <- list(1, 'two')", Real(vec![2]), reals(&[1.5e-3, -infinity])),
        ("x <- integer(0)", Int(vec![0]), Typed::Int(vec![])),
        ("x <- structure(double(0), .Dim = c(2, 0))", Real(vec![2, 0]), reals(&[])),
    ] {
        assert_eq!(get(text, &declared), Ok(expected), "{text}");
    }
    for text in [r#"{"x": NaN}"#, r#"{"x": "NaN"}"#, "x <- NaN"] {
        assert!(matches!(get(text, &Real(vec![])), Ok(Typed::Real(values)) if values[0].is_nan()));
    }
}

#[test]
fn byte_order_marks_and_stray_bytes_do_not_matter() {
    let text = "\u{feff}{\r\n\"x\": 7}\r\n";
    let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.as_bytes(), &utf16, b"{\"caf\xe9\": 1, \"x\": 7}"] {
        assert_eq!(get(bytes, &Int(vec![])), Ok(Typed::Int(vec![7])));
    }
}

#[test]
fn a_long_utf16_file_is_read_to_its_end_whatever_its_characters() {
    let text = format!("\u{feff}# \u{4e00}\n{}x <- 7", "\n".repeat(10_000));
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes))).unwrap();
    assert_eq!(Data::read(file.path()).unwrap().get("x", &Int(vec![])).unwrap(), Typed::Int(vec![7]));
}

#[test]
fn a_number_in_quotes_is_not_called_a_missing_value() {
    let error = Data::parse("test", br#"{"x": ["1.5"]}"#).unwrap().get("x", &Real(vec![1])).unwrap_err();
    assert!(gpu_hmc::Error::from(error).to_string().contains("without quotes"));
}

#[test]
fn arrays_of_tuples_are_read() {
    let declared = Tuple(vec![2], vec![Int(vec![]), Real(vec![1])]);
    let tuple = |n, x| vec![Typed::Int(vec![n]), reals(&[x])];
    let text = r#"{"x": [{"1": 1, "2": [0.5]}, {"2": [2.5], "1": 2}]}"#;
    assert_eq!(get(text, &declared), Ok(Typed::Tuple(vec![tuple(1, 0.5), tuple(2, 2.5)])));
    assert!(get(text.replace("\"1\": 2", "\"1\": 2.5"), &declared).unwrap_err().contains("`x[2].1`"));
}

#[test]
fn errors_name_the_variable_and_the_index() {
    for (text, expected) in [
        (r#"{"x": [[1, 2], [3, null]]}"#, "`x[2,2]` is declared as a single number, but is null"),
        (r#"{"x": [[1, "NA"], [3, 4]]}"#, "`x[1,2]` is declared as a single number, but is the text \"NA\""),
        (r#"{"x": [[1, 2], [3]]}"#, "`x[2]` is declared as an array of size 2, but is an array of size 1"),
        (r#"{"x": [[1, 2], [3.5, 4]]}"#, "`x[2,1]` is declared an int, but is 3.5"),
        (r#"{"x": [[1, 2], [3, 3e9]]}"#, "`x[2,2]` is declared an int"),
        (r#"{"x": [1, 2, 3, 4]}"#, "size 2 x 2, but is an array of size 4"),
        (r#"{"x": []}"#, "but is an array of size 0"),
        ("{\"x\": 1,\n \"x\": 2}", "test:2:2: `x` is given twice"),
        (r#"{"x": [1, 2"#, "in `x`: expected `,` or `]`, found the end of the file"),
        (r#"{"x": [1, 2,]}"#, "test:1:13: in `x`: remove the comma"),
        (r#"{"x": 1.2.3}"#, "expected a value"),
        (r#"{"x": 1} 2"#, "expected the end of the file"),
        (r#"{"X": 1}"#, "no value is given for `x`"),
        ("x <- structure(c(1, NA, 3, 4), dim = c(2, 2))", "NA at [2,1]"),
        ("x <- structure(1:3, .Dim = c(2, 2))", "do not fit the 3 elements"),
        ("x <- 1:2000000000", "a length must be"),
        ("a,b\n1,2\n", "expected JSON"),
        (&format!("{{\"x\": {}", "[".repeat(100_000)), "nested more than"),
        (&format!("x <- {}", "c(".repeat(100_000)), "nested more than"),
    ] {
        let message = get(text, &Int(vec![2, 2])).unwrap_err();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn data_survive_serialisation_with_their_infinities() {
    let data = Data::parse("test", b"x <- c(0.1, -Inf)").unwrap();
    let copy: Data = serde_json::from_str(&serde_json::to_string(&data).unwrap()).unwrap();
    assert_eq!(copy.get("x", &Real(vec![2])).unwrap(), reals(&[0.1, f64::NEG_INFINITY]));
}
