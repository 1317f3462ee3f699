"""Writes the reference tables: `python generate.py [TABLE ...]`, with stanli, mpmath, CmdStanPy and CmdStan installed.

Each line is `expression; source; value and gradient`. Literals with a decimal point are first rounded to f32, so both
precisions see the same point. The source is `stan` (Stan 2.39's library, through stanli) unless that fails or differs
from the definition in exact.py, and then it is `mpmath`. What neither can compute comes from `cmdstan`.
"""

import pathlib
import re
import sys
import tempfile

import cases
import cmdstanpy
import exact
import numpy
import stanli
from mpmath import mpf

LITERAL = re.compile(r"-?\d+\.\d+(?:e-?\d+)?")
NUMBER = re.compile(r"-?\d[-\d.e]*")
QUOTE = "'"
SCALARS = re.compile(r"[-\d.e ,|]*")


def rounded(literal):
    return float(numpy.float32(float(literal))) if "." in literal else int(literal)


def statement(expression):
    """A statement whose gradient at the point is the expression's value and gradient, and that point."""
    point = [1.0, *(rounded(literal) for literal in LITERAL.findall(expression))]
    indices = iter(range(2, len(point) + 1))
    return f"target += p[1] * ({LITERAL.sub(lambda _: f'p[{next(indices)}]', expression)});", point


def from_stan(expression):
    body, point = statement(expression)
    program = f"parameters {{ vector[{len(point)}] p; }} model {{ {body} }}"
    try:
        return list(stanli.Model(stan_code=program, data={}).log_prob_grad(numpy.array(point))[1])
    except (RuntimeError, ValueError):
        return None


def from_cmdstan(expressions):
    bodies, points = zip(*map(statement, expressions), strict=True)
    choices = "\n".join(f"if (which == {at}) {body}" for at, body in enumerate(bodies))
    with tempfile.TemporaryDirectory() as folder:
        path = pathlib.Path(folder) / "reference.stan"
        path.write_text(f"data {{ int which; int n; }} parameters {{ vector[n] p; }} model {{ {choices} }}")
        model = cmdstanpy.CmdStanModel(stan_file=path)
        for at, point in enumerate(points):
            yield list(model.log_prob({"p": point}, {"which": at, "n": len(point)}, sig_figs=17).iloc[0, 1:])


def from_mpmath(expression):
    name, arguments = expression[:-1].split("(", 1)
    definition = exact.definition(name)
    if not definition or not (SCALARS.fullmatch(arguments) or name in exact.OF_CONTAINERS):
        return None
    point = [mpf(rounded(literal)) for literal in LITERAL.findall(arguments)]
    python = NUMBER.sub(lambda m: "next(p)" if "." in m[0] else f"mpf({m[0]})", arguments)
    python = f"[{python.translate(str.maketrans('{}|', '[],', QUOTE))}]"

    def value(point):
        return definition(*eval(python, {"p": iter(point), "mpf": mpf}))

    numbers = [value(point)]
    for at, x in enumerate(point):
        step = (abs(x) or 1) * mpf("1e-18")
        ends = [value([*point[:at], x + shift, *point[at + 1 :]]) for shift in (step, -step)]
        numbers.append((ends[0] - ends[1]) / (2 * step))
    return [float(number) for number in numbers]


def reference(expression):
    stan, precise = from_stan(expression), from_mpmath(expression)
    agree = stan and (not precise or numpy.allclose(stan, precise, rtol=1e-12, atol=0))
    return ("stan", stan) if agree else ("mpmath", precise)


def lines(expressions):
    found = {expression: reference(expression) for expression in expressions}
    if missing := [expression for expression, (_, numbers) in found.items() if not numbers]:
        found |= {
            expression: ("cmdstan", numbers) for expression, numbers in zip(missing, from_cmdstan(missing), strict=True)
        }
    for expression, (source, numbers) in found.items():
        yield f"{expression}; {source}; {' '.join(f'{number:.13g}' for number in numbers)}\n"


for name in sys.argv[1:] or cases.FILES:
    (pathlib.Path(__file__).parent / f"{name}.txt").write_text("".join(lines(cases.FILES[name])))
