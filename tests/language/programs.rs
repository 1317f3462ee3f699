//! What the parser and the checker accept, what they make of it, and what they say when they refuse.

use gpu_hmc::internals::stan::ast::{Callee, Expr, ExprKind, StatementKind, declarations};
use gpu_hmc::internals::stan::{MAX_DEPTH, Program, library_names};

fn parse(text: &str) -> Program {
    Program::parse("test.stan", text, &[]).unwrap_or_else(|error| panic!("{error}"))
}

fn refusal(text: &str) -> String {
    Program::parse("test.stan", text, &[]).expect_err(text).to_string()
}

/// Checks an expression among variables of each type, and looks at the result.
fn inspect<T>(expression: &str, look: impl Fn(&Program, &Expr) -> T) -> T {
    let program = parse(&format!(
        "functions {{
           real f(real x) {{ return x; }}
           int f(int x) {{ return x; }}
           vector slope(real t, vector y, real k) {{ return -k * y; }}
         }}
         transformed data {{
           int i; real a, b, c; complex z; vector[2] v; row_vector[2] r; matrix[2, 2] m;
           array[2] int ints; array[2, 2] vector[2] nested; tuple(int, vector[2]) pair;
           print({expression});
         }}"
    ));
    match &program.transformed_data.last().unwrap().kind {
        StatementKind::Print(items) if let [gpu_hmc::internals::stan::ast::Printable::Value(value)] = &items[..] => {
            look(&program, value)
        }
        other => panic!("{other:?}"),
    }
}

/// The tree, with every operation in parentheses.
fn tree(program: &Program, value: &Expr) -> String {
    let show = |value| tree(program, value);
    match &value.kind {
        ExprKind::Unary(operator, x) => format!("{operator:?}({})", show(x)),
        ExprKind::Binary(operator, x, y) => format!("{operator:?}({}, {})", show(x), show(y)),
        ExprKind::Conditional(x, y, z) => format!("If({}, {}, {})", show(x), show(y), show(z)),
        ExprKind::Promote(x) => format!("{}({})", value.ty, show(x)),
        ExprKind::Real(x) => format!("{x:?}"),
        _ => program.sources.text(value.span).into(),
    }
}

#[test]
fn operators_bind_and_promote_as_in_stan() {
    for (text, expected) in [
        ("a - b - c", "Subtract(Subtract(a, b), c)"),
        ("-a ^ b ^ c", "Negate(Power(a, Power(b, c)))"),
        ("a ^ -b * c", "Multiply(Power(a, Negate(b)), c)"),
        ("i * i %/% 2", "Multiply(i, IntDivide(i, 2))"),
        ("r * m \\ v", "Multiply(r, LeftDivide(m, v))"),
        ("a * v .* v", "ElementMultiply(Multiply(a, v), v)"),
        ("-v' * v", "Multiply(Negate(Transpose(v)), v)"),
        ("!i || i && a < b == i", "Or(Not(i), And(i, Equal(Less(a, b), i)))"),
        ("i ? a : i ? 1 : i", "If(i, a, real(If(i, 1, i)))"),
        ("i / 2 * a", "Multiply(real(Divide(i, 2)), a)"),
        ("i ^ 2", "Power(real(i), 2.0)"),
        ("1_000.5e-1 + .5 + 2.*a", "Add(Add(100.05, 0.5), Multiply(2.0, a))"),
    ] {
        assert_eq!(inspect(text, tree), expected, "{text}");
    }
}

#[test]
fn expressions_have_stans_types() {
    for (text, expected) in [
        ("m[1]", "row_vector"),
        ("m[ : , 1]", "vector"),
        ("m[ints, 2 : ]", "matrix"),
        ("nested[ints, 1, 2]", "array[] real"),
        ("nested[, 1 : 2]", "array[,] vector"),
        ("pair.2[pair.1]", "real"),
        ("(pair, 1.5).1", "tuple(int, vector)"),
        ("{ints, {a, 1}}", "array[,] real"),
        ("[r, [1, 2]]", "matrix"),
        ("v * r", "matrix"),
        ("z * v", "complex_vector"),
        ("abs(ints)", "array[] int"),
        ("exp({ints})", "array[,] real"),
        ("pow(2, nested)", "array[,] vector"),
        ("bessel_first_kind({ints}, m)", "matrix"),
        ("rep_array(nested, 1, 2)", "array[,,,] vector"),
        ("max(ints)", "int"),
        ("normal_rng(0, 1)", "real"),
        ("poisson_rng(v)", "array[] int"),
        ("svd(m)", "tuple(matrix, vector, matrix)"),
        ("f(1)", "int"),
        ("f(1.)", "real"),
        ("ode_rk45(slope, v, 0, ints, 1)", "array[] vector"),
    ] {
        assert_eq!(inspect(text, |_, value| value.ty.to_string()), expected, "{text}");
    }
}

#[test]
fn a_truncated_statement_names_its_density_and_cdf() {
    let program = parse("data { int n; } model { n ~ poisson(2) T[1, ]; {1.0, 2} ~ normal(0, 1) T[0, 3]; }");
    let name = |callee| match callee {
        Some(Callee::Library(index)) => program.library[index].name.as_str(),
        _ => "",
    };
    let functions = program.model.iter().map(|statement| match &statement.kind {
        StatementKind::Tilde(call, Some(bounds)) => [Some(call.callee), bounds.log_cdf, bounds.log_ccdf].map(name),
        other => panic!("{other:?}"),
    });
    assert_eq!(
        functions.collect::<Vec<_>>(),
        [["poisson_lpmf", "", "poisson_lccdf"], ["normal_lpdf", "normal_lcdf", "normal_lccdf"]]
    );
}

#[test]
fn bounded_ints_may_be_parameters() {
    let program = parse("parameters { real x; array[3] int<lower=0, upper=4> k; } model { k ~ poisson(x); }");
    let types: Vec<_> = declarations(&program.parameters).map(|parameter| parameter.ty.to_string()).collect();
    assert_eq!(types, ["real", "array[] int"]);
}

#[test]
fn a_message_has_the_place_a_caret_and_advice() {
    let expected = "`sigam` is not declared
  ┌─ test.stan:2:23
  │
2 │ model { 1 ~ normal(0, sigam); }
  │                       ^^^^^
  help: did you mean `sigma`?";
    assert_eq!(refusal("parameters { real sigma; }\r\nmodel { 1 ~ normal(0, sigam); }"), expected);
}

#[test]
fn mistakes_are_explained() {
    for (text, expected) in [
        ("data { array[2] real y[3]; }", "all sizes in one list"),
        ("data { real x[3], y; }", "a declaration of its own"),
        ("data { real x, y[3]; }", "a declaration of its own"),
        ("#include\"a.stan\"\nmodel {}", "names no file"),
        ("model { lp__ <- 2 * lp__; }", "can only be added to"),
        ("model { real x; x < - 1; }", "not a statement"),
        ("model { array[2, 2] real x; x[1:2][1] = {1, 2}; }", "cannot be indexed again"),
        ("generated quantities { increment_log_prob(1); }", "cannot be used here"),
        ("model { target += normal_lpdf(1, 0, 1); }", "needs `|`"),
        ("model { target += poisson_lpdf(1 | 1); }", "did you mean `poisson_lpmf`?"),
        ("model { 1 ~ nromal(0, 1); }", "did you mean `normal`?"),
        ("model { 1.5 ~ poisson(1); }", "argument 1 does not fit"),
        ("model { 1 ~ normal(0); }", "normal_lpdf(reals, reals, reals)"),
        ("model { 1 ~ loglogistic(1, 1) T[0, ]; }", "cannot be truncated"),
        ("model { real x\n real y; }", "test.stan:1:15"),
        ("model { real<lower=0> x; }", "cannot have constraints"),
        ("model { real x = normal_rng(0, 1); }", "`normal_rng` cannot be used here"),
        ("model { int n = 1.5; }", "must have type `int`"),
        ("model { int n; n += 0.5; }", "cannot be stored in `int`"),
        ("model { vector[2] v; v = v * v; }", "`.*` multiplies"),
        ("model { real x; (x, x) = (1, 2); }", "one at a time"),
        ("model { print(2147483648); }", "too large for an int"),
        ("model { break; }", "no loop"),
        ("model { if (1) {\n} generated quantities {}", "never closed"),
        ("model {} data {}", "cannot follow"),
        ("data { real x; } model { x = 1; }", "belongs to `data`"),
        ("data { real x; } model { real x; }", "already declared"),
        ("parameters { int<lower=0> n; }", "needs both bounds"),
        ("parameters { int<lower=1, upper=2> n; vector[n] v; }", "changes from draw to draw"),
        ("parameters { real x; } model { print(to_int(x)); }", "must be data"),
        ("generated quantities { target += 1; }", "cannot be used here"),
        ("functions { real f(int n) { if (n) return 1; } }", "without returning"),
        ("functions { real f(real x); }", "never defined"),
        ("functions { real exp(real x) { return x; } }", "already defined"),
        ("functions { void f(int a, real b) {} void f(real a, int b) {} } model { f(1, 1); }", "equally well"),
        ("model { \u{1b}[2J }", "'\\u{1b}'"),
    ] {
        let message = refusal(text);
        assert!(message.contains(expected) && !message.contains('\u{1b}'), "{text}\n{message}");
    }
}

#[test]
fn nesting_is_limited_whatever_its_form() {
    for (before, open, core, close, after) in [
        ("model { print(", "(", "1", ")", "); }"),
        ("model { print(", "-", "1", "", "); }"),
        ("model { print(", "exp(", "1", ")", "); }"),
        ("model { print(", "{", "1", "}", "); }"),
        ("model { print(", "1 ^ ", "1", "", "); }"),
        ("model { print(", "1 ? 1 : ", "1", "", "); }"),
        ("model { print(", "", "1", " + 1", "); }"),
        ("model { print(", "", "[1]", "'", "); }"),
        ("model { print(", "", "[1]", "[:]", "); }"),
        ("model ", "{", "", "}", ""),
        ("model { ", "if (1) ; else ", ";", "", " }"),
        ("data { ", "tuple(int, ", "int", ")", " x; }"),
        ("functions { void f(array[", ",", "", "", "] int x) {} }"),
    ] {
        let nested = |depth| [before, &open.repeat(depth), core, &close.repeat(depth), after].concat();
        parse(&nested(MAX_DEPTH - 10));
        assert!(refusal(&nested(50_000)).contains("levels deep"), "{open}{close}");
    }
    let chains_of_chains = (0..100).fold("1".to_owned(), |inner, _| format!("({inner}){}", " + 1".repeat(100)));
    assert!(refusal(&format!("model {{ print({chains_of_chains}); }}")).contains("levels deep"));
}

#[test]
fn includes_are_found_named_in_messages_and_kept() {
    let folder = tempfile::tempdir().unwrap();
    let read = |main: &str| {
        std::fs::write(folder.path().join("main.stan"), main).unwrap();
        Program::read(&folder.path().join("main.stan"), &[]).map_err(|error| error.to_string())
    };
    for (name, text) in [
        ("f.stanfunctions", "real f() { return 1; }"),
        ("bad.stan", "\nreal x = y;"),
        ("loop.stan", "#include loop.stan"),
    ] {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    let program = read("\u{feff}functions {\n#include \"f.stanfunctions\"\n#include <f.stanfunctions>\n}").unwrap();
    assert!(read("model {\n#include bad.stan\n}").unwrap_err().contains("bad.stan:2:10"));
    assert!(read("#include loop.stan").unwrap_err().contains("includes itself"));
    assert!(read("#include absent.stan").unwrap_err().contains("cannot find"));
    drop(folder);
    assert_eq!(Program::from_sources(program.sources).unwrap().functions[0].name, "f");
}

#[test]
fn every_library_function_lists_its_forms_when_misused() {
    // `stanc --dump-stan-math-signatures` lists 563 names in Stan 2.39; the variadic ones come on top.
    assert!(library_names().count() > 563);
    for name in library_names().filter(|name| !name.ends_with("_rng")) {
        let message = refusal(&format!("transformed parameters {{ print({name}((1, 2))); }}"));
        assert!(message.contains(&format!("\n    {name}(")), "{message}");
    }
}
