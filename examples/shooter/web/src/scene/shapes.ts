// Makes low-poly models from coloured parts. A model is one geometry, and so is one draw call.

import { BoxGeometry, Color, Float32BufferAttribute, Mesh, MeshLambertMaterial } from "three";
import type { BufferGeometry, ColorRepresentation, Material } from "three";
import { mergeGeometries } from "three/addons/utils/BufferGeometryUtils.js";

type Triple = readonly [number, number, number];

/** It takes its colours from the geometry. */
export const PAINTED = new MeshLambertMaterial({ vertexColors: true, flatShading: true });

export function part(shape: BufferGeometry, colour: ColorRepresentation, at: Triple = [0, 0, 0]): BufferGeometry {
  const geometry = shape.index ? shape.toNonIndexed() : shape;
  const rgb = new Color(colour).toArray();
  const colours = Array.from({ length: geometry.getAttribute("position").count }, () => rgb).flat();
  return geometry.setAttribute("color", new Float32BufferAttribute(colours, 3)).translate(...at);
}

export function box(size: Triple, colour: ColorRepresentation, at: Triple): BufferGeometry {
  return part(new BoxGeometry(...size), colour, at);
}

export function model(...parts: BufferGeometry[]): BufferGeometry {
  return mergeGeometries(parts);
}

/** A mesh that casts a shadow. */
export function solid(geometry: BufferGeometry, material: Material = PAINTED): Mesh {
  const mesh = new Mesh(geometry, material);
  mesh.castShadow = true;
  return mesh;
}

/** Makes a model once for each colour. All meshes share those, so a despawn leaves nothing to dispose of. */
export function perColour(make: (colour: string) => BufferGeometry): (colour: string) => BufferGeometry {
  const made = new Map<string, BufferGeometry>();
  return (colour) => {
    const geometry = made.get(colour) ?? make(colour);
    made.set(colour, geometry);
    return geometry;
  };
}
