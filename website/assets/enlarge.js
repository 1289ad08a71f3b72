// A picture opens at its full size, to scroll around in. A phone shrinks a graph past reading.
(() => {
  const dialog = document.createElement("dialog");
  const close = Object.assign(document.createElement("button"), { textContent: "Close" });
  const large = document.createElement("img");
  dialog.className = "enlarged";
  dialog.setAttribute("aria-label", "Enlarged picture");
  dialog.append(close, large);
  dialog.addEventListener("click", () => dialog.close());
  document.body.append(dialog);

  for (const picture of document.querySelectorAll("article img")) {
    const open = () => {
      Object.assign(large, { src: picture.src, alt: picture.alt });
      const intended = Number(picture.getAttribute("width")) || picture.naturalWidth;
      large.style.width = `${Math.max(intended, 1.5 * picture.width)}px`;
      dialog.showModal();
      dialog.scrollTo(0, 0);
    };
    Object.assign(picture, { tabIndex: 0, title: "Enlarge" });
    picture.addEventListener("click", open);
    picture.addEventListener("keydown", (event) => {
      if (event.key !== "Enter") return;
      event.preventDefault(); // or the same key press would close it again
      open();
    });
  }
})();
