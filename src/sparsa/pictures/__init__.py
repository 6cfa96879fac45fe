"""A tensor's structure as a picture: with matplotlib, in a notebook and in a terminal."""

from sparsa.pictures import notebook as notebook
