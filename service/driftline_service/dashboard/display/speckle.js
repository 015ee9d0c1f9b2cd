// Many faint dots, written straight into the pixels: a call of `fillRect` for each takes several times as long.

/** Replaces all that is on the canvas. `clouds` are pairs of `{x, y, z}` and `[red, green, blue]`. */
export function speckle(context, toPixels, clouds, opacity) {
  const { width, height } = context.canvas;
  const image = context.createImageData(width, height);
  const [pixels, ratio] = [image.data, devicePixelRatio];
  const size = Math.round(ratio * (opacity > 0.9 ? 1.5 : 1));
  for (const [{ x, y, z }, [red, green, blue]] of clouds) {
    for (let index = 0; index < x.length; index++) {
      const point = toPixels(x[index], y[index], z[index]);
      const left = Math.round(point[0] * ratio - size / 2);
      const top = Math.round(point[1] * ratio - size / 2);
      if (left < 0 || top < 0 || left + size > width || top + size > height) continue;
      for (let row = top; row < top + size; row++) {
        for (let at = 4 * (row * width + left); at < 4 * (row * width + left + size); at += 4) {
          pixels[at] = red;
          pixels[at + 1] = green;
          pixels[at + 2] = blue;
          pixels[at + 3] += opacity * (255 - pixels[at + 3]);
        }
      }
    }
  }
  context.putImageData(image, 0, 0);
}
