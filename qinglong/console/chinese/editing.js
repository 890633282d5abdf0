// The task form and editor.

export default {
  "Save": "保存",
  "Edit {0}": "编辑 {0}",
  "Line {0}": "第 {0} 行",
  "Next firings": "接下来的触发时间",
  "None by the clock.": "不会定时触发。",
  "Fix the error first.": "请先修正错误。",
  "Discard changes": "放弃修改",
  "Overwrite it": "仍然覆盖",
  "A task with this ID already exists.": "已有任务使用这个 ID。",
  "This task has changed since you opened it.": "打开之后，这个任务已被修改过。",
  "This task is too large for the editor. Use qinglong apply.": "这个任务太大，无法在线编辑，请使用 qinglong apply。",
};
