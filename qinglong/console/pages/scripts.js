// A folder of scripts, or one of its files.

import {
  Trail, ask, askButton, button, checkbox, deleteButton, field, get, h, heading, ifMissing, mayChange, relative,
  request, size, t, table,
} from "../parts/basics.js";
import { help, input, words } from "../parts/forms.js";
import { editScript } from "../parts/script-editor.js";
import { ScriptFiles } from "../parts/script-files.js";

export default function (page, _, query) {
  const files = new ScriptFiles(query.get("subscription"));
  const path = query.get("file") ?? query.get("folder") ?? "";
  const names = [files.subscription ?? t("Scripts"), ...path.split("/").filter(Boolean)];
  const up = (name, depth) =>
    [h("a", { href: `#${files.address({ folder: names.slice(1, depth + 1).join("/") })}` }, name), "/"];
  const title = [names.slice(0, -1).map(up), h("span", names.at(-1))];
  return query.has("file") ? editScript(page, files, path, title) : showFolder(page, files, path, title);
}

function showFolder(page, files, folder, title) {
  const trail = new Trail();
  const writable = mayChange("task.write");
  const within = (name) => (folder ? `${folder}/${name}` : name);

  const create = askButton(page, t("New script"), {
    content: field(t("Path"), input("path", { required: true, placeholder: "jd/sign.py" })),
    action: t("Edit"),
    async submit({ path }) {
      // Reading it has the server check the path.
      const file = within(path.value.trim());
      await files.read(file, 0).catch(ifMissing);
      page.leadTo(files.address({ file }));
    },
  }, "primary");

  const upload = askButton(page, t("Upload"), {
    content: [
      field(t("Files"), h("input", { name: "chosen", type: "file", multiple: true, required: true })),
      checkbox(t("Replace files of the same name"), { name: "replace" }),
    ],
    async submit({ chosen, replace }) {
      const taken = [];
      for (const file of chosen.files) {
        await files.write(within(file.name), file, replace.checked ? {} : { "If-None-Match": "*" })
          .catch((error) => (error.status === 412 ? taken.push(file.name) : Promise.reject(error)));
      }
      await reload();
      if (taken.length) throw new Error(t("These exist, and were not replaced: {0}", taken.join(", ")));
    },
  });

  function row({ path, kind, bytes, modifiedAtMs }) {
    const name = path.split("/").at(-1) + (kind === "folder" ? "/" : "");
    const opens = kind === "file" || kind === "folder";
    return [
      path,
      [h(opens ? "a.mono" : "span.mono", { href: opens && `#${files.address({ [kind]: path })}` }, name)],
      [kind === "file" && `${size(bytes)} · `, relative(modifiedAtMs)],
    ];
  }

  const reload = page.follow(["scripts", "subscriptions"], async () => {
    const { entries, next } = await files.list(folder, trail.cursor);
    const removeFolder = () => files.remove(folder).then(() => page.leadTo(files.address()));
    page.show(t("Scripts"), () => [
      heading(title, writable && [
        create,
        upload,
        !files.subscription && button(t("Packages"), () => page.act(() => choosePackages(page))),
        folder && !entries.length && deleteButton(page, folder, "", removeFolder),
      ]),
      table("list", [t("Name"), t("Updated")], entries.map(row), t("No scripts here.")),
      trail.view(next?.key, reload),
    ]);
  });
}

async function choosePackages(page) {
  const { pip, npm } = await get("packages");
  const specs = ({ value }) => words(value);
  const dropped = (before, control) => before.filter((spec) => !specs(control).includes(spec));
  ask(page, {
    title: t("Packages"),
    content: [
      field("Python (pip)", input("pip", { value: pip.join(" ") })),
      field("Node (npm)", input("npm", { value: npm.join(" ") })),
      help(t("requirements.txt and package.json count too.")),
    ],
    action: t("Install"),
    async submit(fields) {
      const body = {
        addPip: specs(fields.pip), removePip: dropped(pip, fields.pip),
        addNpm: specs(fields.npm), removeNpm: dropped(npm, fields.npm),
      };
      page.leadTo(`/runs/${(await request("POST", "packages/installs", { body })).body.runId}`);
    },
  });
}
