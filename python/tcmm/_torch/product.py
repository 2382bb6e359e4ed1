"""What every product shares: its operator, its place in autograd, and the fast path round both.

A product is a function in the extension and a subclass of Product that states its rules. Each call
takes one of three routes, which the extension picks:

    DIRECT      plain tensors, and no mode or transform active: straight to the extension
    RECORDED    the same, with a gradient required: through one autograd node
    DISPATCHED  anything else: through the operator, so that PyTorch sees the call
"""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling
from torch.jit._trace import is_tracing
from torch.utils._python_dispatch import _get_current_dispatch_mode_stack

from tcmm._native import route
from tcmm._torch.framework import DIRECT, DISPATCHED, RECORDED, TORCH

Tensors = tuple[Any, ...]  # None stands for an absent one. `call` lets the last be left out
Values = tuple[Any, ...]

_library = torch.library.Library("tcmm", "DEF")
_operators: list["Operator"] = []


def is_differentiating() -> bool:
    """In a backward pass, whether that pass may itself be differentiated."""
    return bool(torch.is_grad_enabled() or forward_ad._current_level >= 0)


def may_need_gradients(tensors: Tensors) -> bool:
    """Whether to keep more than the result. A recording, being mostly for inference, does not."""
    if torch.is_grad_enabled():
        for x in tensors:
            if x is not None and getattr(x, "requires_grad", False):
                return not (torch.compiler._is_exporting_flag or is_tracing())
    return False


class Operator(ABC):
    """Creating one defines torch.ops.tcmm.NAME, whose arguments are tensors and then options.

    It has no derivatives, unless it is a Product.
    """

    def __init__(self, schema: str, kernel: Callable[..., Any]) -> None:
        """`kernel` takes the framework, the tensors and the options."""
        self.name = _library.define(
            schema, tags=(torch.Tag.pt2_compliant_tag, torch.Tag.flexible_layout)
        )
        self.kernel = kernel
        self.operator = getattr(torch.ops.tcmm, self.name).default
        arguments = self.operator._schema.arguments
        self._tensor_count = sum("Tensor" in str(each.type) for each in arguments)
        self._defaults = tuple(each.default_value for each in arguments)
        self.result_count = len(self.operator._schema.returns)
        self.shards = False

        for device in "CPU", "CUDA":
            _library.impl(self.name, self._run, device)
        torch.library.register_fake(self.operator, self._fake, lib=_library)
        torch.library.register_vmap(self.operator, self._vmap, lib=_library)
        _operators.append(self)

    def call(self, tensors: Tensors, options: Values) -> Any:
        if not is_dynamo_compiling() and route(tensors) != DISPATCHED:
            return self.kernel(TORCH, tensors, options)
        return self._dispatch(tensors, options)

    def read_lazy_conjugates(self) -> None:
        """Spares the copy that the dispatcher makes of each, for a kernel that knows of them."""
        _library.impl(self.name, torch.library.fallthrough_kernel, "Conjugate")

    def _dispatch(self, tensors: Tensors, options: Values) -> Any:
        _register_with_tools()
        absent = (None,) * (self._tensor_count - len(tensors))
        return self.operator(*tensors, *absent, *self.in_schema(options))

    # ---- The rules that an operator states ----

    @abstractmethod
    def empty_result(self, tensors: Tensors, options: Values) -> Any:
        """The result, unfilled, for tensors that may be fake and have symbolic sizes."""

    def batched(self, tensors: Tensors, options: Values, dims: Sequence[int | None]) -> Any:
        """The results for every index along `dims`, stacked in a new first dimension."""
        pairs = list(zip(tensors, dims, strict=True))
        size = next(x.shape[dim] for x, dim in pairs if dim is not None)
        results = [
            self.call(tuple(x if dim is None else x.select(dim, i) for x, dim in pairs), options)
            for i in range(size)
        ]
        if self.result_count == 1:
            return torch.stack(results)
        return tuple(torch.stack(each) for each in zip(*results, strict=True))

    def flops(self, shapes: Sequence[Any], options: Values) -> int:
        return 0

    def shardings(self, specs: Sequence[Any], options: Values) -> list[tuple[list[Any], list[Any]]]:
        """For DTensor, each placement of the results and of the tensors that needs no messages."""
        from torch.distributed.tensor import Replicate

        whole = [None if spec is None else Replicate() for spec in specs]
        return [([Replicate()] * self.result_count, whole)]

    # ---- The operator's kernels ----

    def in_schema(self, options: Values) -> Values:
        """The options as the operator takes them. `split` undoes this."""
        return options

    def split(self, arguments: Values) -> tuple[Tensors, Values]:
        """The dispatcher leaves out the last arguments if they have their default values."""
        count = self._tensor_count
        return arguments[:count], arguments[count:] + self._defaults[len(arguments) :]

    def _run(self, *arguments: Any) -> Any:
        return self.kernel(TORCH, *self.split(arguments))

    def _fake(self, *arguments: Any) -> Any:
        return self.empty_result(*self.split(arguments))

    def _vmap(self, info: Any, dims: Sequence[int | None], *arguments: Any) -> Any:
        result = self.batched(*self.split(arguments), dims[: self._tensor_count])
        return result, 0 if self.result_count == 1 else (0,) * self.result_count


class Product(Operator):
    """An operator with derivatives, in both modes and to any order."""

    # If true, the results after the first serve only `gradients`, and have no derivatives.
    has_scratch_results = False

    def __init__(self, schema: str, kernel: Callable[..., Any]) -> None:
        super().__init__(schema, kernel)
        self._record, self._record_operator = _autograd_functions(self)
        _library.impl(self.name, self._differentiate, "Autograd")

    def call(self, tensors: Tensors, options: Values) -> Any:
        if not is_dynamo_compiling():
            way = route(tensors)
            if way == DIRECT:
                return self.kernel(TORCH, tensors, options)
            if way == RECORDED:
                return self._record(options, *tensors)
        return self._dispatch(tensors, options)

    @abstractmethod
    def saved(self, tensors: Tensors, options: Values, result: Any) -> Tensors:
        """What `gradients` will need."""

    @abstractmethod
    def gradients(
        self, saved: Tensors, options: Values, needs: Sequence[bool], *grads: Any
    ) -> Tensors:
        """One for each of `needs`, made of differentiable calls if is_differentiating()."""

    @abstractmethod
    def tangent(self, tensors: Tensors, options: Values, tangents: Tensors) -> Any:
        """The result's derivative in forward mode. Made of differentiable calls."""

    def _differentiate(self, *arguments: Any) -> Any:
        """Like ATen's own autograd kernels, this serves one level of torch.func at a time."""
        tensors, options = self.split(arguments)
        if route(tensors) == DIRECT:
            return self.kernel(TORCH, tensors, options)
        modes = torch.is_grad_enabled(), torch._C._is_fwd_grad_enabled()
        with enable_single_level_autograd_function():
            return self._record_operator((options, modes), *tensors)


def _autograd_functions(product: Product) -> tuple[Any, Any]:
    """How to record a call of the extension, and how to record one of the operator."""
    kernel, saved, gradients = product.kernel, product.saved, product.gradients
    several = product.result_count > 1

    def describe_results(ctx: Any, results: Any) -> None:
        ctx.set_materialize_grads(False)
        if product.has_scratch_results:
            ctx.mark_non_differentiable(*results[1:])

    def run_kernel(ctx: Any, options: Values, *tensors: Any) -> Any:
        result = kernel(TORCH, tensors, options)
        ctx.options = options
        if several:
            describe_results(ctx, result)
        ctx.to_save = saved(tensors, options, result)  # all that save_for_backward does
        return result

    def run_operator(ctx: Any, settings: Any, *tensors: Any) -> Any:
        ctx.options, (reverse_mode, forward_mode) = settings
        # A Function turns both modes off, but the outer levels of torch.func still need them.
        with (
            torch.set_grad_enabled(reverse_mode),
            forward_ad._set_fwd_grad_enabled(forward_mode),
            torch._C._AutoDispatchBelowAutograd(),
        ):
            result = product.operator(*tensors, *product.in_schema(ctx.options))
        describe_results(ctx, result)
        ctx.save_for_backward(*saved(tensors, ctx.options, result))
        ctx.save_for_forward(*tensors)
        return result

    def backward(ctx: Any, *grads: Any) -> Any:
        needs = ctx.needs_input_grad
        if grads[0] is None and all(grad is None for grad in grads):
            return (None,) * len(needs)
        return None, *gradients(ctx.saved_tensors, ctx.options, needs[1:], *grads)

    def jvp(ctx: Any, _: None, *tangents: Any) -> Any:
        # Outer levels differentiate this in turn. This level's own tangents must stay out of it.
        with forward_ad._set_fwd_grad_enabled(True):
            primals = tuple(_primal(x) for x in ctx.saved_tensors)
            return product.tangent(primals, ctx.options, tangents)

    def recorder(**methods: Any) -> Any:
        members = {key: staticmethod(method) for key, method in methods.items()}
        name = product.name.title().replace("_", "")
        function: Any = type(f"Tcmm{name}", (torch.autograd.Function,), members)
        # Function.apply is Python code that steers torch.func, round this method written in C.
        return super(torch.autograd.Function, function).apply

    return (
        recorder(forward=run_kernel, backward=backward),
        recorder(forward=run_operator, backward=backward, jvp=jvp),
    )


def _primal(x: Tensor | None) -> Tensor | None:
    return None if x is None else forward_ad.unpack_dual(x, level=0).primal


def _register_with_tools() -> bool:
    """DTensor and the flop counter are slow to import, so each is told once a program uses it."""
    if "torch.distributed.tensor" in sys.modules:
        for each in _operators:
            if not each.shards:
                _register_shardings(each)
    counters = sys.modules.get("torch.utils.flop_counter")
    if counters is not None:
        # Each counter took a copy of the module's table when it was made.
        modes = _get_current_dispatch_mode_stack()
        active = [mode.counter for mode in modes if isinstance(mode, counters._FlopCounterMode)]
        for owner in counters, *active:
            for each in _operators:
                if each.operator.overloadpacket not in owner.flop_registry:
                    formula = counters.shape_wrapper(_flop_formula(each))
                    owner.flop_registry[each.operator.overloadpacket] = formula
    return True


# torch.compile then runs it while tracing, as torch.compiler.assume_constant_result would arrange
# at the cost of importing the compiler.
vars(_register_with_tools)["_dynamo_marked_constant"] = True


def _flop_formula(each: Operator) -> Callable[..., int]:
    return lambda *arguments, out_shape: each.flops(*each.split(arguments))


def _register_shardings(each: Operator) -> None:
    from torch.distributed.tensor.experimental import register_sharding

    def shardings(*arguments: Any) -> Any:
        return each.shardings(*each.split(arguments))

    register_sharding(each.operator)(shardings)
    each.shards = True
