() => {
  const pen = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });

  // The luminance of these colours, each painted over the one before.
  function luminance(colours) {
    for (const colour of colours) {
      pen.fillStyle = colour;
      pen.fillRect(0, 0, 1, 1);
    }
    const [red, green, blue] = [...pen.getImageData(0, 0, 1, 1).data]
      .map((channel) => channel / 255)
      .map((level) => (level <= 0.04045 ? level / 12.92 : ((level + 0.055) / 1.055) ** 2.4));
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
  }

  const backgrounds = (element) =>
    element ? [...backgrounds(element.parentElement), getComputedStyle(element).backgroundColor] : [];
  const hasText = (element) => [...element.childNodes].some((node) => node.data?.trim());

  const ratios = [...document.querySelectorAll("body *")].filter(hasText).map((element) => {
    const ratio = luminance(backgrounds(element)) / luminance([getComputedStyle(element).color]);
    return Math.max(ratio, 1 / ratio);
  });
  return Math.min(...ratios);
}
