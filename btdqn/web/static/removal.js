// Removing: the app says which files would go, and the user is asked about just those.
import { byId, counted, element, listed, post } from "./page.js";

export async function remove(names) {
  const { files, kept, token } = await post("remove", { names }), dialog = byId("removal");
  byId("question").textContent = `Remove ${counted(files.length, "file")} from the disk?`;
  byId("going").replaceChildren(...files.map(name => element("li", {}, name)));
  byId("staying").textContent = kept.length ? `These stay: ${listed(kept, "file")}.` : "";
  dialog.returnValue = "";
  dialog.showModal();
  await new Promise(onclose => Object.assign(dialog, { onclose }));
  if (dialog.returnValue === "remove") await post("remove", { names, confirm: token });
}
