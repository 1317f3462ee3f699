//! Stan's built-in functions, each written once over [`Real`].
//!
//! Each file registers its functions by name and number of arguments. The program has been type-checked, so a
//! function inspects its arguments only to tell overloads apart, and an int may arrive where a real is declared.
//! Domain errors go through [`check`]; the interpreter adds the function's name and the place to any failure.

mod building;
pub mod check;
mod complex;
pub mod decompose;
mod distributions;
mod domain;
mod exponential;
mod factors;
mod gaussian_process;
mod hidden_markov;
mod higher_order;
pub mod ints;
pub mod linalg;
mod matrices;
mod ode;
pub mod operators;
mod pools;
mod quadrature;
pub mod reductions;
mod reshaping;
mod roots;
mod scalar;
mod sorting;
mod sparse;
mod special;
mod tiles;
mod transforms;

use std::ops::RangeInclusive;
use std::sync::LazyLock;

use rustc_hash::FxHashMap;

pub use pools::Pools;

use super::failure::Result;
use super::value::Value;
use crate::graph::Real;

/// The body of a built-in function.
pub type Function = dyn Fn(&mut Call) -> Result<Value> + Send + Sync;

/// The table of built-in functions.
#[derive(Default)]
pub struct Library {
    functions: FxHashMap<String, Vec<Overload>>,
    natures: FxHashMap<String, Nature>,
    rowwise: FxHashMap<String, Rowwise>,
}

/// Says that a function treats each row of its containers apart from the others.
#[derive(Clone, Copy)]
pub struct Rowwise {
    /// Whether its result is the sum of the rows' results, and not a container of them.
    pub is_summed: bool,
    /// As bits, the arguments that every row sees whole.
    shared: u8,
}

impl Rowwise {
    /// Each row gives a row of the result.
    pub const EACH: Self = Self { is_summed: false, shared: 0 };
    /// Each row gives a term.
    pub const SUMMED: Self = Self { is_summed: true, shared: 0 };

    /// The same, where every row sees the whole of this argument.
    pub const fn sharing(self, argument: usize) -> Self {
        Self { shared: self.shared | 1 << argument, ..self }
    }

    /// Whether every row does.
    pub fn shares(self, argument: usize) -> bool {
        self.shared >> argument & 1 == 1
    }
}

/// Besides the functions of scalars and the univariate distributions.
const ROWWISE: [(&str, Rowwise); 10] = [
    ("sum", Rowwise::SUMMED),
    ("dot_self", Rowwise::SUMMED),
    ("dot_product", Rowwise::SUMMED),
    ("rows_dot_self", Rowwise::EACH),
    ("rows_dot_product", Rowwise::EACH),
    ("diag_post_multiply", Rowwise::EACH.sharing(1)),
    ("ordered_probit_lpmf", Rowwise::SUMMED.sharing(2)),
    ("ordered_logistic_lpmf", Rowwise::SUMMED.sharing(2)),
    ("ordered_logistic_glm_lpmf", Rowwise::SUMMED.sharing(2).sharing(3)),
    ("categorical_logit_glm_lpmf", Rowwise::SUMMED.sharing(2).sharing(3)),
];

/// How far a program may rely on the last digit of a function's result.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Nature {
    /// An operator or a function of scalars: wherever it is compared, rounded or shown.
    Elementary,
    /// It measures or rearranges containers, and rounds nothing.
    Structural,
    /// A sum, a density or a solver, whose digits depend on the method: only where all its arguments are discrete.
    Numerical,
    /// It makes random draws: nowhere.
    Random,
}

struct Overload {
    arity: RangeInclusive<usize>,
    body: Box<Function>,
}

static LIBRARY: LazyLock<Library> = LazyLock::new(|| {
    let mut library = Library::default();
    scalar::register(&mut library);
    // These have forms that reduce containers.
    let reduces = |name: &str| name.starts_with("hypergeometric") || ["log_sum_exp", "log_mix"].contains(&name);
    let of_scalars = library.functions.keys().filter(|name| !reduces(name));
    library.rowwise.extend(of_scalars.map(|name| (name.clone(), Rowwise::EACH)));
    library.rowwise.extend(ROWWISE.map(|(name, rowwise)| (name.into(), rowwise)));
    operators::register(&mut library);
    library.classify(Nature::Elementary);
    reshaping::register(&mut library);
    library.classify(Nature::Structural);
    building::register(&mut library);
    complex::register(&mut library);
    decompose::register(&mut library);
    gaussian_process::register(&mut library);
    hidden_markov::register(&mut library);
    higher_order::register(&mut library);
    matrices::register(&mut library);
    ode::register(&mut library);
    reductions::register(&mut library);
    distributions::register(&mut library);
    quadrature::register(&mut library);
    roots::register(&mut library);
    sorting::register(&mut library);
    sparse::register(&mut library);
    transforms::register(&mut library);
    library
});

impl Library {
    /// Registers `name` for calls with `arity` arguments. A distribution registers `_lpdf` or `_lpmf` only: the
    /// interpreter sends `~`, `_lupdf` and `_lupmf` there, and builds truncation from `_lcdf` and `_lccdf`.
    pub fn add(
        &mut self,
        name: impl Into<String>,
        arity: RangeInclusive<usize>,
        body: impl Fn(&mut Call) -> Result<Value> + Send + Sync + 'static,
    ) {
        let body = move |call: &mut Call| special::numerics::finishing(|| body(call));
        self.functions.entry(name.into()).or_default().push(Overload { arity, body: Box::new(body) });
    }

    /// Registers a function of exactly `N` arguments that needs nothing else.
    pub fn pure<const N: usize, T: Into<Value>>(
        &mut self,
        name: impl Into<String>,
        body: impl Fn(&[Value; N]) -> Result<T> + Send + Sync + 'static,
    ) {
        self.add(name, N..=N, move |call| Ok(body(call.arguments.try_into().expect("found by its arity"))?.into()));
    }

    /// The function that a call of `name` with `arity` arguments runs, if we have it.
    pub fn find(name: &str, arity: usize) -> Option<&'static Function> {
        let overloads = LIBRARY.functions.get(name)?;
        overloads.iter().find(|overload| overload.arity.contains(&arity)).map(|overload| &*overload.body)
    }

    /// [`Self::find`], for the form that takes or returns complex numbers.
    pub(super) fn find_complex(name: &str, arity: usize) -> Option<&'static Function> {
        Self::find(&format!("{}{name}", complex::PREFIX), arity)
    }

    /// What sort of function `name` is.
    pub fn nature(name: &str) -> Nature {
        let otherwise = if name.ends_with("_rng") { Nature::Random } else { Nature::Numerical };
        LIBRARY.natures.get(name).copied().unwrap_or(otherwise)
    }

    /// How `name` treats the rows of containers, if it treats them apart.
    pub fn rowwise(name: &str) -> Option<Rowwise> {
        LIBRARY.rowwise.get(name).copied()
    }

    /// Gives a nature to the functions that have none yet.
    fn classify(&mut self, nature: Nature) {
        for name in self.functions.keys() {
            self.natures.entry(name.clone()).or_insert(nature);
        }
    }

    /// Whether we have `name` in any form.
    pub fn has(name: &str) -> bool {
        LIBRARY.functions.contains_key(name) || LIBRARY.functions.contains_key(&format!("{}{name}", complex::PREFIX))
    }
}

/// What a built-in function may ask of the interpreter.
pub trait Host {
    /// Runs the user's function that `function`, a [`Value::Function`], names.
    fn invoke(&mut self, function: &Value, arguments: Vec<Value>) -> Result<Value>;

    /// Whether the results will be differentiated.
    fn differentiates(&self) -> bool;

    /// Adds to the log Jacobian, as `jacobian +=` does.
    fn add_jacobian(&mut self, term: Real) -> Result<()>;

    /// Where a density may leave terms for later, if all of its value is going straight to the target at every point.
    fn pools(&mut self) -> Option<&mut Pools>;
}

/// One call of a built-in function.
pub struct Call<'a> {
    /// The arguments, in order. A density's first is the outcome.
    pub arguments: &'a [Value],
    /// Bit `i` is set when terms that involve argument `i` must be kept; `None` when all terms must be.
    pub(super) kept: Option<u64>,
    /// The interpreter.
    pub host: &'a mut dyn Host,
}

impl Call<'_> {
    /// Whether a density should leave out its constant terms, as under `~` and `_lupdf`.
    pub fn drops_constants(&self) -> bool {
        self.kept.is_some()
    }

    /// Whether a density must include a term that involves just these arguments (none, for a pure constant).
    ///
    /// This is Stan's rule. It matters under a branch on a parameter, where a dropped term changes the posterior.
    pub fn keeps(&self, arguments: &[usize]) -> bool {
        self.kept.is_none_or(|kept| arguments.iter().any(|&index| kept >> index & 1 == 1))
    }
}

/// Forgets all that a run of a program has left on this thread.
pub fn reset_thread() {
    check::reset_thread();
    factors::reset_thread();
    special::numerics::reset_thread();
}
