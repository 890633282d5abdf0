// Accounts, subscriptions, scripts and alerts.

export default {
  "Secrets": "密钥",
  "Name": "名称",
  "Value": "值",
  "Updated": "更新时间",
  "No secrets.": "还没有密钥。",
  "Set a secret": "设置密钥",
  "Replace": "替换",
  "Replace {0}": "替换 {0}",
  "{0} is already set. Use Replace to change it.": "{0} 已存在。如需修改，请使用“替换”。",
  "Only this &-separated item (optional)": "只替换以 & 分隔的第几项（可选）",
  "Steps that need it will fail until it is set again.": "重新设置之前，用到它的步骤都会失败。",
};
