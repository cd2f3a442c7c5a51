"""Twist and stretch a rubber bar with a stiff core in scikit-fem, and record its material model.

mpiexec -n 2 python examples/rubber/simulate.py bar

Each rank assembles its own elements. At every quadrature point it records the deformation gradient
and the stress, both 3 x 3, with the material's number and the time.
"""

import argparse

import numpy as np
import skfem
from mpi4py import MPI
from skfem.helpers import ddot, det, grad, identity, inv, mul, transpose

import amsrecord

SHEAR, LAME = np.array([1.0, 4.0]), np.array([2.0, 8.0])  # MPa, by material


def deformation(u):
    return grad(u) + identity(u)


def stress(F, material):
    """First Piola-Kirchhoff stress of a compressible neo-Hookean solid."""
    back = transpose(inv(F))
    return SHEAR[material] * (F - back) + LAME[material] * np.log(det(F)) * back


@skfem.LinearForm
def residual(v, w):
    return ddot(w.P, grad(v))


@skfem.BilinearForm
def tangent(du, v, w):
    shear, lame, dF, dv = w.shear, w.lame, grad(du), grad(v)
    turned = mul(mul(w.back, transpose(dF)), w.back)
    volume = lame * ddot(w.back, dF) * ddot(w.back, dv)
    return shear * ddot(dF, dv) + (shear - lame * w.log_J) * ddot(turned, dv) + volume


def grip(points, time):
    """The displacement of the moving end."""
    angle, (_, y, z) = 1.2 * np.sin(2 * np.pi * time), points
    cos, sin = np.cos(angle) - 1, np.sin(angle)
    pull = np.full_like(y, 0.8 * np.sin(3 * np.pi * time) ** 2)
    return np.array([pull, cos * y - sin * z, sin * y + cos * z])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory")
    parser.add_argument("--steps", type=int, default=100)
    options, comm = parser.parse_args(), MPI.COMM_WORLD

    side = np.linspace(-0.5, 0.5, 5)
    mesh = skfem.MeshHex.init_tensor(np.linspace(0, 2, 7), side, side)
    own = np.array_split(np.arange(mesh.nelements), comm.size)[comm.rank]
    basis = skfem.Basis(mesh, skfem.ElementVector(skfem.ElementHex1()), intorder=2, elements=own)
    _, y, z = basis.global_coordinates().value
    material = (np.maximum(abs(y), abs(z)) < 0.25).astype(np.int32)  # (elements, points)
    moving, held = np.flatnonzero(mesh.p[0] == 2), np.flatnonzero(mesh.p[0] == 0)
    free = np.setdiff1d(np.arange(basis.N), basis.nodal_dofs[:, [*moving, *held]])
    u = basis.zeros()

    def newton_step(jump):
        """`jump` moves the grip. Returns how far from balance the forces were."""
        F = deformation(basis.interpolate(u))
        state = {"back": transpose(inv(F)), "log_J": np.log(det(F))}
        moduli = {"shear": SHEAR[material], "lame": LAME[material]}
        matrix = comm.allreduce(tangent.assemble(basis, **state, **moduli))
        force = comm.allreduce(residual.assemble(basis, P=stress(F, material)))
        u[:] += skfem.solve(*skfem.condense(matrix, -force, x=jump, I=free))
        return abs(force[free]).max()

    shapes = {"F": (3, 3), "stress": (3, 3)}
    with amsrecord.Recorder(
        options.directory, "rubber", shapes=shapes, units={"stress": "MPa"}, restart_step=0
    ) as rec:
        for step in range(options.steps):
            time, jump, dofs = (step + 1) / 100, basis.zeros(), basis.nodal_dofs[:, moving]
            jump[dofs] = grip(mesh.p[:, moving], time) - u[dofs]
            newton_step(jump)
            if not any(newton_step(basis.zeros()) < 1e-4 for _ in range(20)):
                raise SystemExit(f"step {step} did not converge")
            # scikit-fem has the components first, and amsrecord the rows: (elements, points).
            F = deformation(basis.interpolate(u))
            F, P = (np.moveaxis(a, (0, 1), (-2, -1)) for a in (F, stress(F, material)))
            extras = {"material": material, "time": time}
            rec.append({"F": F}, {"stress": P}, step=step, extras=extras)
    print(f"rank {rec.rank}: {rec.rows:,} rows in {rec.path}")


if __name__ == "__main__":
    main()
