"""Meshes: one launch over many boxes, across MPI ranks."""

from ndrange.mesh.field import Field
from ndrange.mesh.layout import Layout
from ndrange.mesh.plotfile.format import PlotfileError
from ndrange.mesh.plotfile.reading import read_plotfile
from ndrange.mesh.plotfile.writing import write_plotfile
from ndrange.mesh.walls import Dirichlet, Neumann

__all__ = ["Dirichlet", "Field", "Layout", "Neumann", "PlotfileError", "read_plotfile", "write_plotfile"]
