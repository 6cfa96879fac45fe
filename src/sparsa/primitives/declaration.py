"""How a primitive is declared, and how a call finds its way to a kernel.

A *primitive* is a function of flat arrays that every back end implements. A *fusion* is defined as
a composition of primitives, which a back end may replace with a kernel of the same name.

Both take positional arguments only. Their *operands* are the arguments that hold values, and may be
arrays of any library. All other arguments are index structure and options. No rule captures an
argument in a closure, so a framework can register each declaration once for all patterns.
"""

import enum
import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypeVar

import numpy as np

from sparsa.dense import arrays, devices, frameworks
from sparsa.dense.arrays import Array
from sparsa.host.caching import cached_property
from sparsa.primitives.layouts import Groups

P = ParamSpec("P")
R = TypeVar("R")
Rule = Callable[..., Any]


class Spec(NamedTuple):
    """The shape and dtype of an array. It stands in for an operand whose numbers are not needed."""

    shape: tuple[int, ...]
    dtype: Any


class Keeps(enum.Flag):
    """The arrays that a reverse rule reads, which must be kept from the forward pass."""

    NOTHING = 0
    OPERANDS = 1
    RESULT = 2


class Derivative(NamedTuple):
    """The rules of differentiation. They call primitives, and so have derivatives in turn.

    `reverse(needed, g, y, *arguments)` maps the gradient `g` of the result `y` to a gradient for
    each operand. It may give None for those that are not `needed`. It is a plain transpose, which
    does not conjugate. What `keeps` leaves out arrives as a `Spec`, or as None for `y`.

    `forward(tangents, y, *arguments)` maps a tangent for each operand to that of the result. A
    fusion may leave it out, and is then differentiated forwards through its composition.
    """

    keeps: Keeps | Callable[..., Keeps]  # or a function of the arguments
    reverse: Rule
    forward: Rule | None = None


@dataclass(eq=False)
class Declaration:
    """Everything that is known about a primitive or a fusion, apart from its kernels."""

    name: str
    contract: str
    signature: inspect.Signature
    operands: tuple[str, ...] = ()
    """The names of the parameters that hold values. Those after the first two may be None."""
    results: Rule | None = None
    """`results(*arguments)` is the `Spec` of the result, or a list of them if `several`. It is None
    where their shapes depend on the indices, and a kernel then takes no traced operand."""
    derivative: Derivative | None = None
    """If a fusion has none, its derivative is that of its composition."""
    batching: Rule | None = None
    """`batching(call, batched, *operands)` is the result for operands of which those flagged in
    `batched` have a leading batch axis. Without it, or if it gives NotImplemented, a loop runs."""
    composition: Rule | None = None
    accepts: Rule | None = None
    """Whether a fusion's kernel gives, for these arguments, what the framework's own steps do."""
    several: bool = False
    """Whether the result is a tuple."""
    structure: int = 0
    """How many of several results, from the first on, are indices and not values."""
    overwrites: str | None = None
    """An operand whose memory a kernel may use for the result."""

    def __post_init__(self) -> None:
        parameters = [*self.signature.parameters.values()]
        names = [parameter.name for parameter in parameters]
        self.variadic = parameters[-1].kind is inspect.Parameter.VAR_POSITIONAL
        self.places = [names.index(name) for name in self.operands]
        self.defaults = tuple(
            parameter.default for parameter in parameters[: -self.variadic or None]
        )
        self.overwritten = names.index(self.overwrites) if self.overwrites else None

    @cached_property
    def host_kernel(self) -> Rule:
        """The CPU's kernel. Its back end is loaded when this is first read."""
        return self._kernel_of(devices.backend())

    def _kernel_of(self, backend: Any) -> Rule:
        return getattr(backend, self.name, self.composition)  # type: ignore[return-value]

    def on_plain(self, *arguments: Any) -> Any:
        """The result for plain arrays, from the back end of the device that they are on."""
        if devices.ON_DEVICE:
            result = self._kernel_of(devices.backend(*_arrays_in(arguments)))(*arguments)
        else:
            result = self.host_kernel(*arguments)
        return result if result is not NotImplemented else self.composition(*arguments)  # type: ignore[misc]

    def bind(self, arguments: tuple[Any, ...]) -> tuple[tuple[Any, ...], list[int]]:
        """`arguments` with their defaults, and the places of the operands among them."""
        arguments += self.defaults[len(arguments) :]
        if self.variadic:
            return arguments, [*self.places[:-1], *range(self.places[-1], len(arguments))]
        return arguments, [k for k in self.places if arguments[k] is not None]

    def __call__(self, *arguments: Any) -> Any:
        """The result for arrays of any library, with its derivative if one is being recorded."""
        arguments, places = self.bind(arguments)
        operands = [arguments[k] for k in places]
        framework = frameworks.common(operands, self.name)
        if framework is None:
            return self.on_plain(*arguments)
        if self.accepts and not self.accepts(*arguments):
            return self.composition(*arguments)  # type: ignore[misc]
        if not devices.PLAIN.isdisjoint(map(type, operands)):
            operands = [*arrays.unify(*operands)]
        call, tracked = Call(self, arguments, places, operands), framework.is_tracked(operands)
        if self.results is None and (tracked or framework.device_of(operands[0]) is not None):
            results = call.compose(*operands)
        elif tracked:
            results = framework.run(call, operands)
        else:
            plain = framework.compute(call.run, operands)
            results = (
                *plain[: self.structure],
                *map(framework.from_result, plain[self.structure :]),
            )
        return results if self.several else results[0]


DECLARATIONS: dict[str, Declaration] = {}


class Call:
    """A primitive with everything fixed but its operands, which is what a framework is handed.

    Results, their gradients and their tangents are tuples here, even if there is only one.
    """

    __slots__ = ("arguments", "declaration", "known", "places")

    def __init__(
        self,
        declaration: Declaration,
        arguments: Sequence[Any],
        places: Sequence[int],
        operands: Sequence[Array],
    ) -> None:
        self.declaration, self.places, self.arguments = declaration, places, [*arguments]
        self.known: Array = None  # the plain result, if it has been computed already
        for k, x in zip(places, operands, strict=True):
            self.arguments[k] = Spec(x.shape, x.dtype)

    def _with(self, operands: Sequence[Array]) -> list[Any]:
        arguments = self.arguments.copy()
        for k, x in zip(self.places, operands, strict=False):
            arguments[k] = x
        return arguments

    def _packed(self, result: Any) -> tuple[Any, ...]:
        return tuple(result) if self.declaration.several else (result,)

    def _unpacked(self, results: Sequence[Array]) -> Any:
        return results if self.declaration.several else results[0]

    @property
    def results(self) -> tuple[Spec, ...]:
        """The shapes and dtypes of the results."""
        specs = self._packed(self.declaration.results(*self.arguments))  # type: ignore[misc]
        return tuple(Spec(tuple(spec.shape), arrays.dtype_of(spec)) for spec in specs)

    def apply(self, *operands: Array) -> tuple[Array, ...]:
        """The results for other operands, of any library and shape."""
        return self._packed(self.declaration(*self._with(operands)))

    def compose(self, *operands: Array) -> tuple[Array, ...]:
        """The results of a fusion by its composition."""
        return self._packed(self.declaration.composition(*self._with(operands)))  # type: ignore[misc]

    def run(self, *operands: Array) -> tuple[Array, ...]:
        """The results for plain operands that a framework has lent, which stay unchanged."""
        declaration, arguments = self.declaration, self._with(operands)
        if self.known is not None:
            return (self.known,)
        if (k := declaration.overwritten) is not None:
            arguments[k] = arrays.copy(arguments[k])
        if declaration.composition is None:
            return self._packed(declaration.on_plain(*arguments))
        with np.errstate(all="ignore"):  # a framework's own steps would not warn
            return self._packed(declaration.on_plain(*arguments))

    def _keeps(self) -> Keeps:
        if self.declaration.derivative is None:
            return Keeps.OPERANDS
        keeps = self.declaration.derivative.keeps
        return keeps if isinstance(keeps, Keeps) else keeps(*self.arguments)

    def kept(self, operands: Sequence[Array], results: Sequence[Array]) -> list[Array]:
        """The arrays that the backward pass reads."""
        keeps = self._keeps()
        kept = [*operands] if Keeps.OPERANDS in keeps else []
        return [*kept, *results] if Keeps.RESULT in keeps else kept

    def reverse(
        self, needed: Sequence[bool], gradients: Sequence[Array], kept: Sequence[Array]
    ) -> list[Array | None]:
        """The gradient of each operand that is `needed`, and None for the others."""
        count = len(self.places) if Keeps.OPERANDS in self._keeps() else 0
        y = self._unpacked(kept[count:]) if len(kept) > count else None
        rule = self.declaration.derivative.reverse  # type: ignore[union-attr]
        results = rule(needed, self._unpacked(gradients), y, *self._with(kept[:count]))
        return [results[k] if need else None for k, need in enumerate(needed)]

    def forward(
        self, tangents: Sequence[Array], operands: Sequence[Array], results: Sequence[Array]
    ) -> tuple[Array | None, ...]:
        """The tangent of each result, or None for a result of integers."""
        rule = self.declaration.derivative.forward  # type: ignore[union-attr]
        return self._packed(rule(tangents, self._unpacked(results), *self._with(operands)))  # type: ignore[misc]

    def batched(self, batched: Sequence[bool], operands: Sequence[Array]) -> Any:
        """The results of the batching rule, or NotImplemented if a loop must do."""
        rule = self.declaration.batching
        result = NotImplemented if rule is None else rule(self, batched, *operands)
        return result if result is NotImplemented else self._packed(result)


def primitive(
    method: Callable[Concatenate[Any, P], R], contract: str, **fields: Any
) -> Callable[P, R]:
    """Declare the primitive that has the name and signature of this `method` of `Backend`."""
    signature = inspect.signature(method)
    signature = signature.replace(parameters=[*signature.parameters.values()][1:])
    return _register(Declaration(method.__name__, contract, signature, **fields))


def fusion(**fields: Any) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Declare a fusion. The decorated function is its composition, and its docstring its contract.

    A back end's kernel may return NotImplemented for the arguments that it leaves to that function.
    """

    def declare(composition: Callable[P, R]) -> Callable[P, R]:
        name, contract = composition.__name__.lstrip("_"), composition.__doc__ or ""
        signature = inspect.signature(composition)
        return _register(Declaration(name, contract, signature, composition=composition, **fields))

    return declare


def with_derivative(result: Array, name: str, *arguments: Any) -> Array:
    """A plain `result` in the library of the operands, as if the primitive `name` had given it."""
    declaration = DECLARATIONS[name]
    arguments, places = declaration.bind(arguments)
    operands = arrays.unify(*[arguments[k] for k in places])
    if (framework := frameworks.of(operands[0])) is None:
        return result
    if not framework.is_tracked(operands):
        return framework.from_result(result)
    call = Call(declaration, arguments, places, operands)
    call.known = result
    return framework.run(call, operands)[0]


def along_last_axis(call: Call, batched: Sequence[bool], *operands: Array) -> Array:
    """The batching rule of a primitive that treats all axes after the first alike."""
    xp = arrays.namespace(operands[0])
    (result,) = call.apply(*(xp.moveaxis(x, 0, -1) for x in all_batched(batched, operands)))
    return xp.moveaxis(result, -1, 0)


def all_batched(batched: Sequence[bool], operands: Sequence[Array]) -> list[Array]:
    """`operands`, where those without the batch axis are broadcast along it."""
    xp, size = arrays.namespace(operands[0]), len(operands[batched.index(True)])
    pairs = zip(operands, batched, strict=True)
    return [x if flag else xp.broadcast_to(x, (size, *x.shape)) for x, flag in pairs]


def _register(declaration: Declaration) -> Any:
    """The function that callers use. It takes NumPy's arrays to their kernel in one step."""
    DECLARATIONS[declaration.name] = declaration
    on_device, ndarray = devices.ON_DEVICE, np.ndarray
    # The first two operands are never None. A lone operand stands for both.
    has_operands, leading = bool(declaration.places), declaration.places[:2] or [0]
    first, second = leading[0], leading[-1]

    def function(*arguments: Any) -> Any:
        if on_device or (
            has_operands and not type(arguments[first]) is ndarray is type(arguments[second])
        ):
            return declaration(*arguments)
        result = declaration.host_kernel(*arguments)
        return result if result is not NotImplemented else declaration.composition(*arguments)  # type: ignore[misc]

    def variadic(*arguments: Any) -> Any:
        is_plain = devices.PLAIN.issuperset(map(type, arguments[first:]))
        return declaration.on_plain(*arguments) if is_plain else declaration(*arguments)

    entry = variadic if declaration.variadic else function
    entry.__name__, entry.__doc__ = declaration.name, declaration.contract
    return entry


def _arrays_in(arguments: Sequence[Any]) -> Iterator[Any]:
    for x in arguments:
        if type(x) in (list, tuple):
            yield from x
        else:
            yield x.sample if isinstance(x, Groups) else x
